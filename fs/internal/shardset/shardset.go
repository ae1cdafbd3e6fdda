// Package shardset turns the SHARDS of a command line into an ordered list of
// named shards. It finds them, and looks into a file only where its name leaves a doubt.
// It does not open them for reading, or check them against their sidecars.
package shardset

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"shardfs/fs/internal/osutil"

	"github.com/bmatcuk/doublestar/v4"

	"shardfs/cache"
	"shardfs/fs/internal/mountpoint"
)

// A Shard is one member of a Set.
type Shard struct {
	Location cache.Location
	Name     string // its path below the set's Dir
	Stem     string

	// Parts is set if the shard is stored as several files, end to end. There is then no
	// file at Location. NextPart is the name that one more would have, if there may be one.
	Parts    []cache.Location
	NextPart string
}

// FirstPart returns the file name of the shard's first part, or "" if it is one file.
func (s Shard) FirstPart() string {
	if s.Parts == nil {
		return ""
	}
	return filepath.Base(s.Parts[0].Path())
}

// firstFile returns the shard's file, or its first part if it has several.
func (s Shard) firstFile() cache.Location {
	if s.Parts == nil {
		return s.Location
	}
	return s.Parts[0]
}

// A Set is the shards of one dataset.
type Set struct {
	Shards []Shard        // in natural order of their names
	Dir    cache.Location // the deepest directory that holds them all

	// Searched lists the directories from which every shard was asked for.
	Searched []cache.Location

	// Unfinished lists those, and the shards' own directories, that pack has not finished.
	Unfinished []cache.Location

	// swept has each directory and URL prefix that was given, and so stood for all shards below it.
	swept []string
}

// Resolve finds the shards that args stand for. Anything that is named and
// missing, or that yields no shard, is an error. With keepMissing, a missing file
// that is named as shards are is in the set instead.
func Resolve(args []string, keepMissing bool, storage Storage, log *slog.Logger) (*Set, error) {
	cwd, _ := os.Getwd() // if it is gone, relative paths are reported as missing
	r := resolver{
		keepMissing: keepMissing, storage: storage, log: log,
		fileSeries: map[string]bool{}, bySearch: map[string]bool{}, guessed: map[string]bool{}, named: map[string]bool{},
		unfinished: map[cache.Location]bool{}, partsIn: map[string]map[string][]cache.Location{},
	}
	for _, arg := range args {
		if err := r.expect(arg); err != nil {
			return nil, err
		}
	}
	for _, arg := range args {
		var err error
		list, ok := strings.CutPrefix(arg, "@")
		if ok && !exists(arg) {
			err = r.addList(join(cwd, list))
		} else {
			err = r.add(cwd, arg)
		}
		if err != nil {
			return nil, err
		}
	}
	if r.count() == 0 {
		return nil, errors.New("no shards were given")
	}
	set := &Set{Searched: r.searched, swept: r.swept}
	for _, path := range distinct(r.found) {
		r.remote = append(r.remote, cache.Local(path))
	}
	shards, err := r.joinParts(r.remote)
	if err == nil {
		shards, err = r.withoutFalseRecords(shards)
	}
	if err != nil {
		return nil, err
	}
	if len(shards) == 0 {
		return nil, fmt.Errorf("there are no shards: %w", r.noShards())
	}
	if err := set.name(r.withoutStrayRecords(shards)); err != nil {
		return nil, err
	}
	r.warnOfOthers(set.Shards)
	set.Unfinished = r.unfinishedIn(set)
	return set, nil
}

// Names returns the name of each shard.
func (s *Set) Names() []string {
	names := make([]string, len(s.Shards))
	for i, shard := range s.Shards {
		names[i] = shard.Name
	}
	return names
}

// WasSwept reports whether a location lies below a directory or a URL prefix that was given.
func (s *Set) WasSwept(l cache.Location) bool {
	return slices.ContainsFunc(s.swept, func(start string) bool { return strings.HasPrefix(l.String(), start) })
}

func (r *resolver) unfinishedIn(set *Set) (unfinished []cache.Location) {
	dirs := slices.Clone(set.Searched)
	seen := map[cache.Location]bool{}
	for _, s := range set.Shards {
		dirs = append(dirs, s.Location.Dir())
	}
	for _, dir := range dirs {
		if !seen[dir] && (r.unfinished[dir] || dir.IsLocal() && exists(dir.Join(UnfinishedName).Path())) {
			unfinished = append(unfinished, dir)
		}
		seen[dir] = true
	}
	return unfinished
}

// UnfinishedError explains a directory that pack has not finished.
func UnfinishedError(dir cache.Location) error {
	return fmt.Errorf("%s is unfinished: shardfs pack is writing it, or was stopped; run the same command again to finish it", dir)
}

type resolver struct {
	keepMissing bool
	expected    int // names, in all arguments and the lists so far
	storage     Storage
	log         *slog.Logger
	found       []string // paths
	remote      []cache.Location
	searched    []cache.Location
	swept       []string

	bySearch   map[string]bool         // locations that were taken for their names
	guessed    map[string]bool         // those among them whose names leave a doubt
	named      map[string]bool         // locations that were asked for, although they are not named as shards
	unfinished map[cache.Location]bool // remote directories

	// A search has passed these over.
	unread     []cache.Location // their format cannot be read
	copies     []cache.Location // they are parts or copies of a shard that is there whole
	strays     []cache.Location // they have a shard's extension and then some other ending
	firstParts []cache.Location // they have no such extension, and may start a series of parts

	// partsIn has the files that are named as parts, by local directory and then by their archive's name.
	partsIn map[string]map[string][]cache.Location

	// fileSeries has each series of numbered URLs without an extension in which one has proved
	// to be a file. The others are then taken for files without a request.
	fileSeries map[string]bool
}

// expect counts the names of a pattern before any is expanded, so that too many take no memory.
func (r *resolver) expect(pattern string) error {
	names := countNames(pattern)
	if names > maxExpansions {
		if IsURL(pattern) {
			return fmt.Errorf("the braces in a URL: %w", errTooMany)
		}
		return fmt.Errorf("pattern %s: %w", pattern, errTooMany)
	}
	r.expected += names
	if r.expected > maxNames {
		return fmt.Errorf("more names are given than the limit of %d shards allows; mount a part of them", maxExpansions)
	}
	return nil
}

// maxNames leaves room for the headings and comments of lists.
const maxNames = maxExpansions + 1<<16

func (r *resolver) count() int { return len(r.found) + len(r.remote) }

// startBelow returns the prefix that all locations below a directory have.
func startBelow(dir cache.Location) string { return strings.TrimSuffix(dir.String(), "/") + "/" }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// join makes a path absolute and clean. Symlinks stay in it, unless a ".." after
// one would make the clean path name another file.
func join(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	i := strings.LastIndex(path+"/", "/../")
	if i >= 0 {
		actual, err := filepath.EvalSymlinks(path[:i+3])
		lexical, _ := filepath.EvalSymlinks(filepath.Clean(path[:i+3]))
		if err == nil && actual != lexical {
			path = actual + path[i+3:]
		}
	}
	return filepath.Clean(path)
}

// add takes a path or pattern, relative to dir. A name that exists is never
// taken for a pattern.
func (r *resolver) add(dir, arg string) error {
	if arg == "" {
		return errors.New("a shard's name is empty")
	}
	path := join(dir, arg)
	if exists(path) {
		return r.addNamed(path)
	}
	if strings.HasPrefix(arg, "pipe:") { // webdataset's form, which often holds a token
		return errors.New("pipe: commands are not supported; give the URL itself, and any token with [Config.Headers]")
	}
	if IsURL(arg) {
		return r.addURLs(arg)
	}
	patterns, err := expandBraces(arg)
	if err != nil {
		return fmt.Errorf("pattern %s: %w", arg, err)
	}
	for _, pattern := range patterns {
		path := join(dir, pattern)
		if !strings.ContainsAny(pattern, "*?[") || exists(path) {
			err = r.addNamed(path)
		} else {
			err = r.addGlob(dir, pattern)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) addNamed(path string) error {
	r.noteNamed(cache.Local(path))
	return r.addPath(path)
}

func (r *resolver) addPath(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		isSplit, err := r.addPartsOf(path)
		if isSplit || err != nil {
			return err
		}
	}
	part, isPart := parsePart(filepath.Base(path))
	isPart = isPart && !part.isVague()
	switch {
	case errors.Is(err, fs.ErrNotExist) && r.keepMissing && (IsShardName(path) || isPart), err == nil && !info.IsDir():
		r.found = append(r.found, path)
		return nil
	case errors.Is(err, fs.ErrNotExist) && exists(path):
		return fmt.Errorf("shard %s is a link to a file that does not exist", path)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("shard %s does not exist; check the path", path)
	case err != nil:
		return fmt.Errorf("shard %s: %w", path, errors.Unwrap(err))
	}
	r.swept = append(r.swept, startBelow(cache.Local(path)))
	before := len(r.found)
	if err := r.search(path, nil); err != nil {
		return err
	}
	if len(r.found) == before && exists(filepath.Join(path, UnfinishedName)) {
		return UnfinishedError(cache.Local(path))
	}
	if len(r.found) == before {
		return fmt.Errorf("directory %s holds no shards: %w", path, r.noShards())
	}
	return nil
}

// addPartsOf takes an archive that is stored in parts by its own name, and reports whether it is.
func (r *resolver) addPartsOf(archive string) (bool, error) {
	dir, name := filepath.Split(archive)
	if r.partsIn[dir] == nil {
		r.partsIn[dir] = listParts(dir)
	}
	s, err := r.splitAmong(cache.Local(archive), r.partsIn[dir][name])
	if s == nil || err != nil {
		return false, err
	}
	for _, part := range s.files {
		r.found = append(r.found, part.Path())
	}
	return true, nil
}

// listParts returns the files of a directory that are named as parts, by their archive's name.
func listParts(dir string) map[string][]cache.Location {
	parts := map[string][]cache.Location{}
	entries, _ := os.ReadDir(dir) // if it cannot be read, the archive is reported as missing
	for _, e := range entries {
		part, isPart := parsePart(e.Name())
		if isPart && !e.IsDir() {
			parts[part.archive] = append(parts[part.archive], cache.Local(dir+e.Name()))
		}
	}
	return parts
}

// search adds the shards below dir. It follows symlinks, which is how dataset
// caches lay shards out, but not into a directory that it is already inside.
func (r *resolver) search(dir string, inside []fs.FileInfo) error {
	self, err := os.Stat(dir)
	if err != nil {
		return fmt.Errorf("cannot search %s for shards: %w", dir, errors.Unwrap(err))
	}
	if slices.ContainsFunc(inside, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		return nil
	}
	if len(inside) > 0 && device(self) != device(inside[len(inside)-1]) && mountpoint.IsShardfs(dir) {
		r.log.Warn(fmt.Sprintf("%s is a shardfs mount and is not searched; name it if it holds shards", dir))
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("cannot search %s for shards: %w", dir, errors.Unwrap(err))
	}
	r.searched = append(r.searched, cache.Local(dir))
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		switch {
		case isHidden(e.Name()):
		case e.IsDir() || e.Type() == fs.ModeSymlink && osutil.IsDir(path):
			err = r.search(path, append(inside, self))
		case !r.searchTakes(cache.Local(path)):
			if e.Type() == fs.ModeSymlink {
				r.warnIfBroken(path)
			}
		case e.Type().IsRegular():
			r.found = append(r.found, path)
			r.bySearch[path] = true
		case r.guessed[path] && e.Type() == fs.ModeSymlink && !osutil.IsFile(path):
			r.warnIfBroken(path)
		default:
			err = r.addPath(path)
			r.bySearch[path] = true
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func device(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Dev }

// warnIfBroken is for a link that may have led to a directory of shards, on a
// disk that is not mounted.
func (r *resolver) warnIfBroken(link string) {
	if _, err := os.Stat(link); err != nil {
		r.log.Warn(fmt.Sprintf("link %s cannot be followed (%v), so any shards behind it are left out; repair or remove it",
			link, errors.Unwrap(err)))
	}
}

func isHidden(name string) bool { return name[0] == '.' || name == "lost+found" || name == "__MACOSX" }

// sidecars are the extensions of files that stand beside shards and that a glob
// does not mean.
var sidecars = []string{
	".json", ".jsonl", ".index", ".idx", ".parquet", ".txt", ".csv", ".tsv", ".md", ".yaml",
	".log", ".md5", ".sha256", ".tmp", ".unfinished",
}

func isSidecar(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.Contains(sidecars, filepath.Ext(name)) || name == "__len__" || name == "readme" || name == "license"
}

func (r *resolver) addGlob(dir, pattern string) error {
	base, rest := doublestar.SplitPattern(pattern)
	base = join(dir, base)
	matches, err := doublestar.Glob(os.DirFS(base), rest, doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden())
	if err != nil {
		return fmt.Errorf("pattern %s: %w", pattern, err)
	}
	before := len(r.found)
	for _, match := range matches {
		path := filepath.Join(base, match)
		switch {
		case osutil.IsDir(path):
			err = r.search(path, nil)
		case !isSidecar(path):
			err = r.addNamed(path)
		}
		if err != nil {
			return err
		}
	}
	if !strings.HasSuffix(rest, "*") { // else it has matched the parts themselves
		r.addPartsMatching(base, rest)
	}
	if len(r.found) == before {
		return fmt.Errorf("pattern %s matches no shard", pattern)
	}
	return nil
}

// addPartsMatching takes the parts of the archives whose names match a pattern.
func (r *resolver) addPartsMatching(base, pattern string) {
	matches, _ := doublestar.Glob(os.DirFS(base), pattern+"?*", doublestar.WithNoHidden()) // addGlob has reported any error
	for _, match := range matches {
		path := filepath.Join(base, match)
		if archiveMatches(pattern, match) && osutil.IsFile(path) && r.searchTakes(cache.Local(path)) {
			r.found = append(r.found, path)
		}
	}
}

// archiveMatches reports whether a pattern matches the archive that a file is named as a part of.
func archiveMatches(pattern, file string) bool {
	dir, name := filepath.Split(file)
	if IsShardName(name) {
		return false
	}
	archive := archiveIn(name)
	return archive != "" && doublestar.MatchUnvalidated(pattern, dir+archive)
}

// distinct sorts paths and drops those that name an earlier one's directory
// entry again, as a path through a link to its directory does.
func distinct(paths []string) []string {
	type dirID struct{ device, inode uint64 }
	type entry struct {
		dir  dirID
		name string
	}
	slices.SortFunc(paths, CompareNatural)
	dirs := map[string]dirID{}
	seen := map[entry]bool{}
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		dir, name := filepath.Split(path)
		id, ok := dirs[dir]
		if !ok {
			var st syscall.Stat_t
			if syscall.Stat(dir, &st) != nil {
				return false
			}
			id = dirID{st.Dev, st.Ino}
			dirs[dir] = id
		}
		again := seen[entry{id, name}]
		seen[entry{id, name}] = true
		return again
	})
}
