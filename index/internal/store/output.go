package store

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/index/internal/file"
)

// An Output is an index file that is being written into the store. If the store fails, at the start
// or half way, the file moves to memory and writing goes on. Only Append may be called concurrently.
type Output struct {
	store Store
	path  string // its name once it is finished

	skipsPruning bool

	mu       sync.Mutex
	fd       *os.File
	size     int64
	inMemory bool
}

// Create starts the index with a key. Nothing shows under that key until Finish.
func (s Store) Create(key Key) (*Output, error) { return s.create(s.indexPath(key)) }

func (s Store) create(path string) (*Output, error) {
	o := &Output{store: s, path: path}
	if s.dir != "" {
		err := os.MkdirAll(s.dir, 0o700)
		if err == nil {
			o.fd, err = os.CreateTemp(s.dir, filepath.Base(path)+".*"+tempSuffix)
		}
		if err == nil {
			return o, nil
		}
		o.warn(err)
	}
	if err := o.moveToMemory(); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *Output) warn(cause error) {
	o.store.log.Warn(fmt.Sprintf("cannot keep the index in the cache directory (%v), so the next mount will scan again; "+
		"name another with [Config.CacheDir]", cause))
}

func (o *Output) moveToMemory() error {
	n, err := unix.MemfdCreate("shardfs-index", unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("cannot keep the index in memory: %w", err)
	}
	memory := os.NewFile(uintptr(n), "in memory")
	if o.fd != nil {
		_, err = io.Copy(memory, io.NewSectionReader(o.fd, 0, o.size))
		o.Close()
	}
	o.fd = memory
	o.path = memory.Name()
	o.inMemory = true
	return err
}

// Name names the file in messages.
func (o *Output) Name() string { return o.path }

// InMemory reports whether the store has failed to keep the file.
func (o *Output) InMemory() bool { return o.inMemory }

// Append adds data to the file, and returns where it starts.
func (o *Output) Append(data []byte) (uint64, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	start := o.size
	_, err := o.fd.WriteAt(data, start)
	if err != nil && !o.inMemory {
		o.warn(err)
		err = o.moveToMemory()
		if err == nil {
			_, err = o.fd.WriteAt(data, start)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("writing the index: %w", err)
	}
	o.size += int64(len(data))
	return uint64(start), nil
}

// Write is Append as an io.Writer.
func (o *Output) Write(data []byte) (int, error) {
	if _, err := o.Append(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Map maps what has been written so far. The caller releases it with file.Unmap.
func (o *Output) Map() ([]byte, error) { return file.Map(o.fd) }

// Finish opens the file and gives it its name. The file is not synced: after a crash,
// its checksums tell what was lost.
func (o *Output) Finish() (*file.File, error) { return o.finishAs(file.Origin{Path: o.path}) }

func (o *Output) finishAs(origin file.Origin) (*file.File, error) {
	f, err := file.Load(o.fd, origin)
	if err == nil && !o.inMemory {
		if err := os.Rename(o.fd.Name(), o.path); err != nil {
			o.warn(err)
		}
		if !o.skipsPruning {
			o.store.prune(time.Now())
		}
	}
	return f, err
}

// Close releases the output, and removes the file unless Finish has named it.
func (o *Output) Close() {
	if !o.inMemory {
		_ = os.Remove(o.fd.Name())
	}
	_ = o.fd.Close()
}
