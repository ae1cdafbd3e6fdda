package fs

import (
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
	local func(path string) (T, error), remote func(content io.Reader, version string) (T, error),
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
		if file.content, file.invalid = remote(transfer, version); transfer.err != nil {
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
		func(content io.Reader, _ string) (map[string]int64, error) { return parse(textfile.ReadFrom(content)) })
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
	return load(s, s.indexes, l, index.OpenPortable, func(content io.Reader, version string) (*index.Portable, error) {
		return index.FetchPortable(l.String(), version, content, s.cfg.indexDir(), s.cfg.Log)
	})
}

// portableFor returns the index that the user has named, or else the one in dir,
// or nil.
func (s *sidecars) portableFor(dir cache.Location) (*index.Portable, error) {
	l := dir.Join(shardset.IndexName)
	if s.cfg.Index != "" {
		l = cache.Local(s.cfg.Index)
	}
	if IsURL(s.cfg.Index) {
		var err error
		if l, err = cache.ParseURL(s.cfg.Index); err != nil {
			return nil, fmt.Errorf("index: %w", err)
		}
	}
	file := s.indexAt(l)
	switch {
	case file.failed != nil, file.absent != nil && IsURL(s.cfg.Index):
		return nil, fmt.Errorf("index %s: %w", l, file.err())
	case file.err() != nil && s.cfg.Index != "":
		return nil, fmt.Errorf("index %s: %w; write one with shardfs index", l, file.err())
	case file.invalid != nil:
		s.cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v; run shardfs index again", l, file.invalid))
	}
	return file.content, nil
}

// List implements shardset.Lister. On a web server, sidecars stand in for a listing.
func (s *sidecars) List(dir cache.Location, prefix string) ([]cache.Location, error) {
	if !dir.IsHTTP() {
		return s.storage.List(s.ctx, dir.Join(prefix))
	}
	sizes, own := s.sizesIn(dir), s.indexAt(dir.Join(shardset.IndexName))
	if sizes.failed != nil {
		return nil, sizes.failed
	}
	if own.failed != nil {
		return nil, own.failed
	}
	var names []string
	if own.content != nil {
		names = own.content.Names()
	}
	if s.cfg.Index != "" {
		named, err := s.portableFor(dir)
		if err != nil {
			return nil, err
		}
		names = append(names, namesBelow(dir, named.Names())...)
	}
	indexed := map[string]bool{}
	for _, name := range names {
		indexed[path.Base(name)] = true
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

// namesBelow returns the names in an index as seen from dir. The index may be of a
// directory further up, and then knows dir's shards by longer names.
func namesBelow(dir cache.Location, names []string) []string {
	parts := strings.Split(dir.Path(), "/")
	for from := 1; from < len(parts); from++ {
		var below []string
		for _, name := range names {
			if rest, ok := strings.CutPrefix(name, strings.Join(parts[from:], "/")+"/"); ok {
				below = append(below, rest)
			}
		}
		if below != nil {
			return below
		}
	}
	return names
}

// closeAllBut releases the portable indexes that have been read, except one.
func (s *sidecars) closeAllBut(kept *index.Portable) {
	maps.DeleteFunc(s.indexes, func(_ string, loaded func() sidecar[*index.Portable]) bool {
		portable := loaded().content
		if portable != nil && portable != kept {
			portable.Close()
		}
		return portable != kept
	})
}
