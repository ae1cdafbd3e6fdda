package shardset

import (
	"cmp"
	"path"
	"strings"
)

// extensions are what a directory is searched for. Formats that cannot be read
// are among them, so that such a shard is refused and not overlooked.
var extensions = []string{
	".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".tzst", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz", ".tar.lz4",
}

// extension returns the shard extension that name ends in, in any case, or "".
func extension(name string) string {
	for _, ext := range extensions {
		if i := len(name) - len(ext); i >= 0 && strings.EqualFold(name[i:], ext) {
			return name[i:]
		}
	}
	return ""
}

// name fills the set from its sorted locations.
func (s *Set) name(locations []string) {
	prefix := locations[0]
	for _, location := range locations {
		for !strings.HasSuffix(prefix, "/") || !strings.HasPrefix(location, prefix) {
			prefix, _ = path.Split(strings.TrimSuffix(prefix, "/"))
		}
	}
	s.Dir = path.Clean(prefix)
	for _, location := range locations {
		name := location[len(prefix):]
		stem := strings.TrimSuffix(name, extension(name))
		if _, base := path.Split(stem); strings.Trim(base, ".") == "" {
			stem = name
		}
		s.Shards = append(s.Shards, Shard{location, name, stem})
	}
	for s.widenStems() {
	}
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
			s.Shards[i].Stem, changed = shard.Name, true
		}
	}
	return changed
}

// compareNatural orders runs of digits by their value and all else by byte.
// Names that differ only in leading zeros are ordered by byte.
func compareNatural(a, b string) int {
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
		x, y = x[max(m, 1):], y[max(n, 1):]
	}
}

// digits returns how many digits s starts with.
func digits(s string) (n int) {
	for n < len(s) && s[n]-'0' <= 9 {
		n++
	}
	return n
}

// IsShardName reports whether name ends as a shard's does.
func IsShardName(name string) bool { return extension(name) != "" }
