package index

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An output is an index file being written into the store. If the store fails,
// at the start or half way, the file moves to memory and the build goes on.
type output struct {
	store store
	path  string // its name when finished
	log   *slog.Logger

	mu       sync.Mutex
	fd       *os.File
	size     int64
	inMemory bool
}

func (s store) create(path string, log *slog.Logger) (*output, error) {
	o := &output{store: s, path: path, log: log}
	var err error
	if s != "" {
		if err = os.MkdirAll(string(s), 0o700); err == nil {
			o.fd, err = os.CreateTemp(string(s), filepath.Base(o.path)+".*"+tempSuffix)
		}
	}
	if o.fd == nil {
		if err := o.moveToMemory(err); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (o *output) warn(cause error) {
	o.log.Warn(fmt.Sprintf("cannot keep the index in the cache directory (%v), so the next mount will scan again; "+
		"name another with [Config.CacheDir]", cause))
}

func (o *output) moveToMemory(cause error) error {
	if cause != nil {
		o.warn(cause)
	}
	n, err := unix.MemfdCreate("shardfs-index", unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("cannot keep the index in memory: %w", err)
	}
	memory := os.NewFile(uintptr(n), "in memory")
	if o.fd != nil {
		_, err = io.Copy(memory, io.NewSectionReader(o.fd, 0, o.size))
		o.close()
	}
	o.fd, o.path, o.inMemory = memory, memory.Name(), true
	return err
}

// append adds data to the file and returns where it starts.
func (o *output) append(data []byte) (uint64, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := o.fd.WriteAt(data, o.size)
	if err != nil && !o.inMemory {
		if err = o.moveToMemory(err); err == nil {
			_, err = o.fd.WriteAt(data, o.size)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("writing the index: %w", err)
	}
	o.size += int64(len(data))
	return uint64(o.size) - uint64(len(data)), nil
}

func (o *output) Write(data []byte) (int, error) {
	if _, err := o.append(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// appendMerged merges the sections written so far, and sorts their samples into classes.
func (o *output) appendMerged(ctx context.Context, c *catalog, labels Labels) error {
	sections, err := mapFile(o.fd)
	if err != nil {
		return fmt.Errorf("index %s: %w", o.path, err)
	}
	defer unmap(sections)
	var merged, classes []byte
	damage := guard(func() {
		var m *merger
		if m, err = merge(ctx, c, sections); err == nil {
			merged, c.mergedAt.id = m.encode()
			classes, c.classesAt.id, err = m.classify(ctx, labels)
		}
	})
	if damage != nil {
		return fmt.Errorf("index %s was damaged while it was written: %w", o.path, damage)
	}
	c.mergedAt.size, c.classesAt.size = uint64(len(merged)), uint64(len(classes))
	if err == nil {
		c.mergedAt.off, err = o.append(merged)
	}
	if err == nil {
		c.classesAt.off, err = o.append(classes)
	}
	return err
}

// finish maps the file and gives it its name. It is not synced: after a crash,
// its checksums tell what was lost.
func (o *output) finish() (*file, error) {
	f, err := loadFile(o.fd, o.path)
	if err == nil && !o.inMemory {
		if err := os.Rename(o.fd.Name(), o.path); err != nil {
			o.warn(err)
		}
		o.store.prune(time.Now())
	}
	return f, err
}

// close releases the file, and removes it unless finish has named it.
func (o *output) close() {
	if !o.inMemory {
		_ = os.Remove(o.fd.Name())
	}
	_ = o.fd.Close()
}
