package shardset

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"shardfs/cache"
)

// The sidecars that say which shards a directory should hold.
const (
	IndexName = "shardfs.index"
	SizesName = "sizes.json"
)

// UnfinishedName is in a directory for as long as pack has not finished it.
const UnfinishedName = "shardfs.unfinished"

// Storage reaches remote files.
type Storage interface {
	// List returns the files, at any depth below dir, whose path from there starts
	// with prefix. It may return others below dir as well.
	List(dir cache.Location, prefix string) ([]cache.Location, error)

	// Pin is cache.Storage.Pin.
	Pin(l cache.Location) (cache.Location, error)

	// Open fails with fs.ErrNotExist or fs.ErrPermission if there is no such file.
	Open(l cache.Location) (File, error)
}

// ErrUnlisted is what a Storage reports of a directory that has no listing.
var ErrUnlisted = errors.New("a web server lists no files, and there is no shardfs.index or sizes.json")

// A mistyped http:/ counts, so that its secrets are not printed as a path.
var urlStart = regexp.MustCompile(`^(?i:[a-z][a-z0-9+.-]*://|(https?|s3|gs|az|abfss?|hf):/)`)

// IsURL tells a URL from a path.
func IsURL(text string) bool { return urlStart.MatchString(text) }

func (r *resolver) addURLs(arg string) error {
	urls, err := expandBraces(arg)
	if err != nil {
		return fmt.Errorf("the braces in a URL: %w", err)
	}
	for _, text := range urls {
		l, err := cache.ParseURL(text)
		if err != nil {
			return err
		}
		l, err = r.storage.Pin(l)
		if err != nil {
			return fmt.Errorf("cannot find shards in %s: %w", l, err)
		}
		spelt := text
		rest := l.Path()[1:]
		switch {
		case l.IsHTTP(): // only what is not escaped makes a pattern
			spelt = text[:strings.IndexAny(text+"?", "?#")]
			_, rest, _ = strings.Cut(spelt, "://")
			_, rest, _ = strings.Cut(rest, "/")
		case l.EndsInSlash():
			rest += "/"
		}
		part, isPart := parsePart(path.Base(rest))
		isFirstPart := isPart && !part.isVague() && part.marker != "" && isFirst(part.counter)
		switch {
		case strings.ContainsAny(rest, "*?["):
			err = r.addURLGlob(l)
		case rest == "" || strings.HasSuffix(rest, "/"):
			err = r.addURLDir(l)
		case IsShardName(rest) || isFirstPart || spelt != text || r.fileSeries[series(l)]:
			r.addURL(l)
		default:
			err = r.addAmbiguous(l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addURL takes a file that was asked for by its name.
func (r *resolver) addURL(l cache.Location) {
	r.noteNamed(l)
	r.remote = append(r.remote, l)
}

var number = regexp.MustCompile(`[0-9]+`)

// series is the same for locations that differ only in their numbers.
func series(l cache.Location) string { return number.ReplaceAllString(l.String(), "0") }

// below returns a file's path from a directory that holds it.
func below(dir, file cache.Location) string {
	return strings.TrimPrefix(strings.TrimPrefix(file.Path(), dir.Path()), "/")
}

// HasHiddenPart reports whether a search would pass over a relative path.
func HasHiddenPart(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || isHidden(part) })
}

// take adds those of a listing's files that a search of their directory would.
// A web server's listing holds nothing but shards.
func (r *resolver) take(dir cache.Location, files []cache.Location, prefix string) (taken int) {
	for _, file := range files {
		name := below(dir, file)
		if strings.HasPrefix(name, prefix) && (!dir.CanList() || !HasHiddenPart(name) && r.searchTakes(file)) {
			r.remote = append(r.remote, file)
			r.bySearch[file.String()] = dir.CanList()
			taken++
		}
	}
	return taken
}

var errNoShards = errors.New("no file in it ends in .tar or the like")

// list also notes the directories that were uploaded before they were finished.
func (r *resolver) list(dir cache.Location, prefix string) ([]cache.Location, error) {
	files, err := r.storage.List(dir, prefix)
	for _, file := range files {
		if path.Base(file.Path()) == UnfinishedName {
			r.unfinished[file.Dir()] = true
		}
	}
	return files, err
}

func (r *resolver) addURLDir(dir cache.Location) error {
	files, err := r.list(dir, "")
	if err == nil && r.take(dir, files, "") == 0 {
		err = r.noShards()
	}
	if err != nil {
		return fmt.Errorf("cannot find shards in %s: %w", dir, err)
	}
	r.searched = append(r.searched, dir)
	r.swept = append(r.swept, startBelow(dir))
	for _, file := range files {
		if !HasHiddenPart(below(dir, file)) {
			r.noteSearched(file)
		}
	}
	return nil
}

// noteSearched records that every shard of a file's directory was asked for. A sidecar counts
// too, since all the shards beside it may be missing.
func (r *resolver) noteSearched(file cache.Location) {
	name := path.Base(file.Path())
	isShard := IsShardName(name) || r.guessed[file.String()]
	isOurSidecar := name == SizesName || name == IndexName || name == UnfinishedName
	isNoted := len(r.searched) > 0 && r.searched[len(r.searched)-1] == file.Dir()
	if (isShard || isOurSidecar) && !isNoted {
		r.searched = append(r.searched, file.Dir())
	}
}

// addAmbiguous takes a URL with no shard extension. It tries it as a directory, then as a
// file, and then, in a store that can list, as the start of some file names.
func (r *resolver) addAmbiguous(l cache.Location) error {
	dirErr := r.addURLDir(l)
	if !errors.Is(dirErr, errNoShards) && !errors.Is(dirErr, ErrUnlisted) {
		return dirErr
	}
	if l.CanList() {
		dir := l.Dir()
		start := path.Base(l.Path())
		files, err := r.list(dir, start)
		switch {
		case err != nil:
			return fmt.Errorf("cannot find shards at %s: %w", l, err)
		case slices.Contains(files, l):
		// A mistyped train must not bring in train_old/.
		case r.take(dir, slices.DeleteFunc(files, func(f cache.Location) bool { return f.Dir() != dir }), start) == 0:
			return fmt.Errorf("there are no shards at %s; check the URL", l)
		default:
			r.swept = append(r.swept, l.String())
			return nil
		}
	}
	r.addURL(l)
	r.fileSeries[series(l)] = true
	return nil
}

func (r *resolver) addURLGlob(l cache.Location) error {
	dir := l.Dir()
	for strings.ContainsAny(dir.Path(), "*?[") {
		dir = dir.Dir()
	}
	pattern := below(dir, l)
	files, err := r.list(dir, pattern[:strings.IndexAny(pattern+"*", `*?[\`)])
	if err != nil {
		return fmt.Errorf("pattern %s: %w", l, err)
	}
	if slices.Contains(files, l) {
		r.addURL(l) // a name that exists is never taken for a pattern
		return nil
	}
	if !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("pattern %s: %w", l, doublestar.ErrBadPattern)
	}
	before := len(r.remote)
	for _, file := range files {
		name := below(dir, file)
		switch {
		case HasHiddenPart(name):
		case doublestar.MatchUnvalidated(pattern, name):
			if !isSidecar(name) {
				r.addURL(file)
			}
		case archiveMatches(pattern, name):
			if r.searchTakes(file) {
				r.remote = append(r.remote, file)
			}
		case doublestar.MatchUnvalidated(pattern+"/**/*", name):
			if r.searchTakes(file) {
				r.remote = append(r.remote, file)
			}
			r.noteSearched(file)
		}
	}
	if len(r.remote) == before {
		return fmt.Errorf("pattern %s matches no shard", l)
	}
	return nil
}
