package dataset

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
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// A loader owns a source's storage, and reads the sidecars: the files that stand beside
// shards. It reads each once, and is safe for concurrent use.
type loader struct {
	ctx     context.Context
	cfg     Config
	storage *cache.Storage

	onDemand bool // see ResolveOnDemand

	mu      sync.Mutex
	sizes   map[string]func() sidecar[map[string]int64] // by location, without its query
	indexes map[string]func() sidecar[*index.Portable]
	classes map[string]func() sidecar[[]string]
}

// A sidecar is a file's content, or one of three reasons to have none.
type sidecar[T any] struct {
	content T
	absent  error // it is not there, or is refused, which is how some servers say so
	invalid error // it is there, but cannot be used
	failed  error // it could not be fetched, so the mount must not go on without it
}

func (s sidecar[T]) err() error { return errors.Join(s.absent, s.invalid, s.failed) }

func newLoader(ctx context.Context, cfg Config) *loader {
	access := cache.Access{
		Endpoint: cfg.Endpoint, Anonymous: cfg.Anonymous, RequesterPays: cfg.RequesterPays,
		Timeout: cfg.Timeout, Env: cfg.Env, Within: cfg.Within,
	}
	if len(cfg.Headers) > 0 {
		access.Header, access.Renewable = headers.Loader(cfg.Headers)
	}
	return &loader{
		ctx:     ctx,
		cfg:     cfg,
		storage: cache.NewStorage(access, cfg.Log),
		sizes:   map[string]func() sidecar[map[string]int64]{},
		indexes: map[string]func() sidecar[*index.Portable]{},
		classes: map[string]func() sidecar[[]string]{},
	}
}

// inParallel calls load for each directory, to hide the round trips of remote ones. The caller
// then asks the loader for the results, and so meets their errors in a fixed order.
func inParallel(dirs map[string]cache.Location, load func(dir cache.Location)) {
	var group errgroup.Group
	group.SetLimit(32)
	for _, dir := range dirs {
		group.Go(func() error {
			load(dir)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// loadOnce returns the sidecar at l, and calls read for it only the first time.
func loadOnce[T any](s *loader, loaded map[string]func() sidecar[T], l cache.Location, read func() sidecar[T]) sidecar[T] {
	s.mu.Lock()
	once := loaded[l.String()]
	if once == nil {
		once = sync.OnceValue(read)
		loaded[l.String()] = once
	}
	s.mu.Unlock()
	return once()
}

// localSidecar takes the result of reading a local file.
func localSidecar[T any](content T, err error) sidecar[T] {
	if errors.Is(err, os.ErrNotExist) {
		return sidecar[T]{absent: osutil.Cause(err)}
	}
	return sidecar[T]{content: content, invalid: osutil.Cause(err)}
}

// remoteSidecar fetches a file and parses it. parse is given a size of 0 if that is not known.
// A patience above 0 limits the wait for the server's answer, but not the transfer.
func remoteSidecar[T any](
	s *loader, l cache.Location, patience time.Duration, parse func(r *watchedReader, size int64, version string) (T, error),
) sidecar[T] {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	stopTimer := func() bool { return true }
	if patience > 0 {
		stopTimer = time.AfterFunc(patience, cancel).Stop
	}
	body, version, err := s.storage.Fetch(ctx, l)
	isInTime := stopTimer()
	if err != nil && !isInTime {
		return sidecar[T]{failed: fmt.Errorf("the server did not deliver it within %v", patience)}
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return sidecar[T]{absent: err}
	}
	if errors.Is(err, os.ErrInvalid) { // some servers answer so for any name that they do not know
		return sidecar[T]{invalid: err}
	}
	if err != nil {
		return sidecar[T]{failed: err}
	}
	defer body.Close()
	var size int64
	sized, ok := body.(interface{ Size() int64 })
	if ok {
		size = sized.Size()
	}
	transfer := &watchedReader{r: body}
	transfer.ranges, _ = body.(rangeReader)
	content, err := parse(transfer, size, version)
	if transfer.err != nil {
		return sidecar[T]{failed: transfer.err}
	}
	return sidecar[T]{content: content, invalid: err}
}

// A watchedReader tells a transfer that failed from content that is wrong.
type watchedReader struct {
	r      io.Reader
	ranges rangeReader // nil if the file can only be read whole
	err    error
}

type rangeReader interface {
	Range(ctx context.Context, off, end int64) io.ReadCloser
	Seeks() bool
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func (s *loader) sizesIn(dir cache.Location) sidecar[map[string]int64] {
	l := dir.Join(shardset.SizesName)
	return loadOnce(s, s.sizes, l, func() sidecar[map[string]int64] {
		if l.IsLocal() {
			return localSidecar(readSizesFile(l.Path()))
		}
		return remoteSidecar(s, l, 0, func(r *watchedReader, size int64, _ string) (map[string]int64, error) {
			return parseSizes(textfile.ReadFrom(r, size))
		})
	})
}

func readSizesFile(path string) (map[string]int64, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return parseSizes(textfile.Read(path))
}

// parseSizes takes the result of reading a sizes.json.
func parseSizes(text string, readErr error) (map[string]int64, error) {
	if readErr != nil {
		return nil, readErr
	}
	var numbers map[string]json.Number // this also takes 1000.0 and "1000"
	if err := json.Unmarshal([]byte(text), &numbers); err != nil {
		return nil, errors.New("it is not a JSON object of shard names and sample counts")
	}
	sizes := make(map[string]int64, len(numbers))
	for name, number := range numbers {
		name = filepath.Clean(name)
		if shardset.IsURL(name) {
			name = "/" + path.Base(name) // like an absolute path, it only says where the shard once was
		}
		n, err := number.Float64()
		if err != nil {
			return nil, fmt.Errorf("the count of %s is not a number", name)
		}
		sizes[name] = int64(n)
	}
	return sizes, nil
}

func (s *loader) indexIn(dir cache.Location) sidecar[*index.Portable] {
	return s.indexAt(dir.Join(shardset.IndexName), 0)
}

// indexAt takes a patience as remoteSidecar does.
func (s *loader) indexAt(l cache.Location, patience time.Duration) sidecar[*index.Portable] {
	return loadOnce(s, s.indexes, l, func() sidecar[*index.Portable] {
		if l.IsLocal() {
			return localSidecar(index.OpenPortable(l.Path()))
		}
		return remoteSidecar(s, l, patience, func(r *watchedReader, size int64, version string) (*index.Portable, error) {
			dir := IndexDir(s.cfg.CacheDir)
			if !s.onDemand || r.ranges == nil {
				return index.FetchPortable(l.String(), version, r, dir, s.cfg.Log)
			}
			portable, isTransfer, err := index.FetchPortableOnDemand(s.ctx, l.String(), version, size, r.ranges.Range, dir, s.cfg.Log)
			if isTransfer {
				r.err = err
			}
			if err == nil && !r.ranges.Seeks() { // each part would cost all before it
				portable.Close()
				return index.FetchPortable(l.String(), version, r, dir, s.cfg.Log)
			}
			return portable, err
		})
	})
}

// forgetFailedIndexes lets them be asked for again. None may be being read.
func (s *loader) forgetFailedIndexes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.indexes, func(_ string, loaded func() sidecar[*index.Portable]) bool { return loaded().failed != nil })
}

// exists asks the storage whether there is a file.
func (s *loader) exists(l cache.Location) bool {
	body, _, err := s.storage.Fetch(s.ctx, l)
	if err == nil {
		body.Close()
	}
	return err == nil
}

// namedIndexes returns the indexes that the user has named, each as if it described its own directory.
func (s *loader) namedIndexes() (named []*PlacedIndex, err error) {
	for _, name := range append([]string{s.cfg.Index}, s.cfg.Indexes...) {
		if name == "" {
			continue
		}
		at := cache.Local(name)
		if shardset.IsURL(name) {
			at, err = cache.ParseURL(name)
			if err != nil {
				return nil, fmt.Errorf("index: %w", err)
			}
		}
		file := s.indexAt(at, 0)
		switch {
		case file.failed != nil, file.absent != nil && shardset.IsURL(name):
			return nil, fmt.Errorf("index %s: %w", at, file.err())
		case file.err() != nil:
			return nil, fmt.Errorf("index %s: %w; write one with shardfs index", at, file.err())
		}
		named = append(named, &PlacedIndex{At: at, portable: file.content, root: rootOf(at.Dir())})
	}
	return named, nil
}

// close releases the storage, and the portable indexes that have been read.
func (s *loader) close() {
	for _, loaded := range s.indexes {
		portable := loaded().content
		if portable != nil {
			portable.Close()
		}
	}
	s.storage.Close()
}
