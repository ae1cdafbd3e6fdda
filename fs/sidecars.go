package fs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// sidecars reads the files that stand beside shards, each once, wherever they
// are. It serves the opening of one dataset, and is safe for concurrent use.
type sidecars struct {
	ctx     context.Context
	cfg     Config
	storage *cache.Storage

	mu      sync.Mutex
	sizes   map[string]func() sidecar[map[string]int64] // by location, without its query
	indexes map[string]func() sidecar[*index.Portable]
}

// sidecarsAtOnce hides the round trips of directories that are remote.
const sidecarsAtOnce = 32

// A sidecar is a file's content, or one of three reasons to have none.
type sidecar[T any] struct {
	content T
	absent  error // servers may also refuse a file that is not there
	invalid error
	failed  error // it may be there and valid, so the mount must not go on without it
}

func (s sidecar[T]) err() error { return errors.Join(s.absent, s.invalid, s.failed) }

func newSidecars(ctx context.Context, cfg Config, storage *cache.Storage) *sidecars {
	return &sidecars{
		ctx: ctx, cfg: cfg, storage: storage,
		sizes: map[string]func() sidecar[map[string]int64]{}, indexes: map[string]func() sidecar[*index.Portable]{},
	}
}

// load reads the file at l with local or remote, unless it has been read before.
func load[T any](s *sidecars, loaded map[string]func() sidecar[T], l cache.Location,
	local func(path string) (T, error), remote func(content io.Reader, size int64, version string) (T, error),
) sidecar[T] {
	read := func() (file sidecar[T]) {
		if l.IsLocal() {
			if file.content, file.invalid = local(l.Path()); errors.Is(file.invalid, os.ErrNotExist) {
				return sidecar[T]{absent: cause(file.invalid)}
			}
			file.invalid = cause(file.invalid)
			return file
		}
		content, version, err := s.storage.Fetch(s.ctx, l)
		switch {
		case errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission):
			return sidecar[T]{absent: err}
		case err != nil:
			return sidecar[T]{failed: err}
		}
		defer content.Close()
		transfer := &watchedReader{r: content}
		var size int64
		if sized, ok := content.(interface{ Size() int64 }); ok {
			size = sized.Size()
		}
		if file.content, file.invalid = remote(transfer, size, version); transfer.err != nil {
			return sidecar[T]{failed: transfer.err}
		}
		return file
	}
	s.mu.Lock()
	once := loaded[l.String()]
	if once == nil {
		once = sync.OnceValue(read)
		loaded[l.String()] = once
	}
	s.mu.Unlock()
	return once()
}

// A watchedReader tells a transfer that failed from content that is wrong.
type watchedReader struct {
	r   io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func (s *sidecars) sizesIn(dir cache.Location) sidecar[map[string]int64] {
	parse := func(text string, err error) (map[string]int64, error) {
		if err != nil {
			return nil, err
		}
		return parseSizes(text)
	}
	return load(s, s.sizes, dir.Join(shardset.SizesName),
		func(path string) (map[string]int64, error) {
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return nil, errors.New("it is not a regular file")
			}
			return parse(textfile.Read(path))
		},
		func(content io.Reader, size int64, _ string) (map[string]int64, error) {
			return parse(textfile.ReadFrom(content, size))
		})
}

func parseSizes(text string) (map[string]int64, error) {
	var numbers map[string]json.Number // which also takes 1000.0 and "1000"
	if err := json.Unmarshal([]byte(text), &numbers); err != nil {
		return nil, errors.New("it is not a JSON object of shard names and sample counts")
	}
	sizes := make(map[string]int64, len(numbers))
	for name, number := range numbers {
		if name = filepath.Clean(name); shardset.IsURL(name) {
			name = "/" + path.Base(name) // like any other place where the shard once was
		}
		n, err := number.Float64()
		if err != nil {
			return nil, fmt.Errorf("the count of %s is not a number", name)
		}
		sizes[name] = int64(n)
	}
	return sizes, nil
}

func (s *sidecars) indexAt(l cache.Location) sidecar[*index.Portable] {
	return load(s, s.indexes, l, index.OpenPortable, func(content io.Reader, _ int64, version string) (*index.Portable, error) {
		return index.FetchPortable(l.String(), version, content, s.cfg.indexDir(), s.cfg.Log)
	})
}

// namedIndexes returns the indexes that the user has named, each as if it described its own directory.
func (s *sidecars) namedIndexes() (named []*placedIndex, err error) {
	for _, name := range append([]string{s.cfg.Index}, s.cfg.Indexes...) {
		if name == "" {
			continue
		}
		at := cache.Local(name)
		if IsURL(name) {
			at, err = cache.ParseURL(name)
			if err != nil {
				return nil, fmt.Errorf("index: %w", err)
			}
		}
		file := s.indexAt(at)
		switch {
		case file.failed != nil, file.absent != nil && IsURL(name):
			return nil, fmt.Errorf("index %s: %w", at, file.err())
		case file.err() != nil:
			return nil, fmt.Errorf("index %s: %w; write one with shardfs index", at, file.err())
		}
		named = append(named, &placedIndex{Portable: file.content, at: at, root: rootOf(at.Dir())})
	}
	return named, nil
}

// Open implements shardset.Storage.
func (s *sidecars) Open(l cache.Location) (shardset.File, error) { return s.openJoined(l, nil) }

func (s *sidecars) openJoined(l cache.Location, parts []cache.Location) (shardset.File, error) {
	c, err := cache.OpenFiles(s.ctx, s.storage, []cache.Location{l}, cache.Config{Memory: cache.MinMemory, Parts: map[int][]cache.Location{0: parts}})
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // the caller names the shard
	}
	scanner, err := c.Skim(s.ctx, 0)
	if err != nil {
		c.Close()
		return nil, err
	}
	return skimmedFile{scanner, c}, nil
}

// A skimmedFile has a cache of its own.
type skimmedFile struct {
	cache.Scanner
	cache *cache.Files
}

func (f skimmedFile) Size() int64 { return f.cache.Size(0) }

func (f skimmedFile) Close() error {
	defer f.cache.Close()
	return f.Scanner.Close()
}

// describes reports whether a file is the one that an index has under a name.
func (s *sidecars) describes(portable *index.Portable, name string, l cache.Location, parts []cache.Location) bool {
	file, err := s.openJoined(l, parts)
	if err != nil {
		return false
	}
	defer file.Close()
	return portable.Describes(name, file)
}

// List implements shardset.Storage. On a web server, sidecars stand in for a listing.
func (s *sidecars) List(dir cache.Location, prefix string) ([]cache.Location, error) {
	if dir.CanList() {
		return s.storage.List(s.ctx, dir.Join(prefix))
	}
	sizes, own := s.sizesIn(dir), s.indexAt(dir.Join(shardset.IndexName))
	if sizes.failed != nil {
		return nil, sizes.failed
	}
	if own.failed != nil {
		return nil, own.failed
	}
	named, err := s.namedIndexes()
	if err != nil {
		return nil, err
	}
	var names []string
	indexed := map[string]bool{}
	add := func(portable *index.Portable, prefix string) {
		for _, name := range portable.Names() {
			if below, ok := strings.CutPrefix(name, prefix); ok {
				indexed[path.Base(name)] = true
				names = append(names, s.storedName(dir, below, portable.FirstPart(name)))
			}
		}
	}
	if own.content != nil {
		add(own.content, "")
	}
	for _, p := range named {
		prefix := prefixFor(dir, p.Names())
		if len(named) == 1 || s.isOf(p, dir, prefix) {
			add(p.Portable, prefix)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sizes.content)) {
		if path.IsAbs(name) {
			name = path.Base(name)
		}
		// Some writers list the shards of subdirectories by base name alone.
		if shardset.IsShardName(name) && !indexed[name] {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		why := sizes.err()
		if why == nil {
			why = errors.New("it lists no shard")
		}
		return nil, fmt.Errorf("%w that can be used (%s: %w)", shardset.ErrUnlisted, shardset.SizesName, why)
	}
	files := make([]cache.Location, len(names))
	for i, name := range names {
		if files[i] = dir.Join(name); !filepath.IsLocal(name) {
			return nil, fmt.Errorf("it lists %s, which lies outside it", name)
		}
	}
	return files, nil
}

// storedName returns the name of a shard's first part, if it is still stored in parts.
func (s *sidecars) storedName(dir cache.Location, name, firstPart string) string {
	if firstPart == "" {
		return name
	}
	if whole, err := s.Open(dir.Join(name)); err == nil {
		whole.Close()
		return name
	}
	return path.Join(path.Dir(name), firstPart)
}

// isOf reports whether one of several named indexes describes a directory on a web server.
func (s *sidecars) isOf(p *placedIndex, dir cache.Location, prefix string) bool {
	if !p.at.IsLocal() && p.root+prefix == rootOf(dir) {
		return true
	}
	for _, name := range p.Names() {
		if below, ok := strings.CutPrefix(name, prefix); ok {
			return s.describes(p.Portable, name, dir.Join(below), nil)
		}
	}
	return false
}

// prefixFor returns what an index has before the names of dir's shards. It may be of a
// directory further up, and then knows them by longer names.
func prefixFor(dir cache.Location, names []string) string {
	parts := strings.Split(dir.Path(), "/")
	for from := 1; from < len(parts); from++ {
		prefix := strings.Join(parts[from:], "/") + "/"
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
			return prefix
		}
	}
	return ""
}

// close releases the portable indexes that have been read.
func (s *sidecars) close() {
	for _, loaded := range s.indexes {
		if portable := loaded().content; portable != nil {
			portable.Close()
		}
	}
	clear(s.indexes)
}
