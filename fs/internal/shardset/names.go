package shardset

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"shardfs/cache"
)

// extensions are what a directory is searched for. Formats that cannot be read
// are among them, so that such a shard is refused and not overlooked.
var extensions = []string{
	".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".tzst", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz", ".tar.lz4",
	".tar.Z", ".tar.lz", ".tlz", ".tar.lzma", ".tar.lzo",
	".tfrecord", ".tfrecords", ".tfrec", ".tfrecord.gz", ".tfrecords.gz", ".tfrec.gz",
	".tfrecord.zst", ".tfrecords.zst", ".tfrec.zst",
}

// extension returns the shard extension that name ends in, in any case, or "".
func extension(name string) string {
	for _, ext := range extensions {
		i := len(name) - len(ext)
		if i >= 0 && strings.EqualFold(name[i:], ext) {
			return name[i:]
		}
	}
	return ""
}

// name fills the set with shards, and names them by their locations. Hosts and queries play no part.
func (s *Set) name(shards []Shard) error {
	s.Shards = shards
	for i := range shards {
		shards[i].Name = shards[i].Location.Path()
	}
	slices.SortStableFunc(s.Shards, func(a, b Shard) int { return CompareNatural(a.Name, b.Name) })
	s.Shards = slices.CompactFunc(s.Shards, func(a, b Shard) bool { return a.Location == b.Location })
	paths := make([]string, len(s.Shards))
	for i, shard := range s.Shards {
		if i > 0 && shard.Name == s.Shards[i-1].Name {
			return fmt.Errorf("shards %s and %s would have one name, since names ignore a URL's host, query and doubled slashes; "+
				"give only one of them",
				s.Shards[i-1].Location, shard.Location)
		}
		paths[i] = shard.Name
	}
	prefix := SharedDir(paths)
	for s.Dir = s.Shards[0].Location; len(s.Dir.Path()) > len(path.Clean(prefix)); {
		s.Dir = s.Dir.Dir()
	}
	for i := range s.Shards {
		name := s.Shards[i].Name[len(prefix):]
		stem := strings.TrimSuffix(name, extension(name))
		_, base := path.Split(stem)
		if strings.Trim(base, ".") == "" {
			stem = name
		}
		s.Shards[i].Name = name
		s.Shards[i].Stem = stem
	}
	for changed := true; changed; {
		changed = s.widenStems()
	}
	return nil
}

// SharedDir returns the deepest directory above some paths, with its slash, or ""
// if they are relative and share none.
func SharedDir(paths []string) string {
	dir, _ := path.Split(paths[0])
	for _, p := range paths {
		for !strings.HasPrefix(p, dir) {
			dir, _ = path.Split(strings.TrimSuffix(dir, "/"))
		}
	}
	return dir
}

// widenStems gives its whole name to each shard whose stem is also another's, or
// is a directory of shards. That can cause a new clash, so it reports any change.
func (s *Set) widenStems() (changed bool) {
	uses := map[string]int{}
	for _, shard := range s.Shards {
		uses[shard.Stem]++
		for dir := path.Dir(shard.Name); dir != "."; dir = path.Dir(dir) {
			uses[dir]++
		}
	}
	for i, shard := range s.Shards {
		if uses[shard.Stem] > 1 && shard.Stem != shard.Name {
			s.Shards[i].Stem = shard.Name
			changed = true
		}
	}
	return changed
}

// CompareNatural orders runs of digits by their value and all else by byte.
// Names that differ only in leading zeros are ordered by byte.
func CompareNatural(a, b string) int {
	for x, y := a, b; ; {
		if x == "" || y == "" {
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(a, b))
		}
		m, n := digits(x), digits(y)
		order := cmp.Compare(x[0], y[0])
		if m > 0 && n > 0 {
			u, v := strings.TrimLeft(x[:m], "0"), strings.TrimLeft(y[:n], "0")
			order = cmp.Or(cmp.Compare(len(u), len(v)), cmp.Compare(u, v))
		}
		if order != 0 {
			return order
		}
		x = x[max(m, 1):]
		y = y[max(n, 1):]
	}
}

// digits returns how many digits s starts with.
func digits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// numbered is how TensorFlow names TFRecord files: train-00000-of-01024, or in
// TFDS mnist-train.tfrecord-00000-of-00001. A checkpoint's has another extension.
var numbered = regexp.MustCompile(`(^|/)([^/.]+|[^/]*\.(tf)?records?)-\d+-of-\d+(\.gz|\.zst)?$`)

// IsShardName reports whether name ends as a shard's does.
func IsShardName(name string) bool {
	return extension(name) != "" || strings.Contains(name, "-of-") && numbered.MatchString(name)
}

// NamePaths orders and names shards that are known by absolute paths alone.
func NamePaths(paths []string) ([]Shard, error) {
	shards := make([]Shard, len(paths))
	for i, p := range paths {
		shards[i].Location = cache.Local(p)
	}
	var s Set
	err := s.name(shards)
	return s.Shards, err
}
