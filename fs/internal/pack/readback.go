package pack

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"shardfs/fs/internal/osutil"

	"golang.org/x/sys/unix"
)

// A writeProgress says how much of a shard has been written.
type writeProgress struct {
	mu      sync.Mutex
	size    int64
	changed chan struct{} // nil unless someone waits
}

// complete stands for the size of a shard once that is on the disk under its final name.
const complete = math.MaxInt64

func (g *writeProgress) reach(size int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.size = size
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

func (g *writeProgress) await(ctx context.Context, size int64) error {
	for {
		g.mu.Lock()
		if g.size >= size {
			g.mu.Unlock()
			return nil
		}
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A readBack follows the writer through a shard, and drops the kernel's pages behind
// it. The writer then reuses the same few pages, which is faster than taking new
// ones, and a large dataset does not evict what other jobs have cached.
type readBack struct {
	ctx     context.Context
	shard   *shard
	file    *os.File
	dropped int64
}

// open opens a shard for the scan. If its size is known beforehand, it waits only for the
// first byte, and otherwise until the shard is complete.
func (s *shard) open(ctx context.Context, out *output, sizeKnown bool) (*readBack, error) {
	needed := int64(complete)
	if sizeKnown && !s.kept {
		needed = 1
	}
	if err := s.written.await(ctx, needed); err != nil {
		return nil, err
	}
	f, err := os.Open(out.tempPath(s.name))
	if errors.Is(err, os.ErrNotExist) {
		f, err = os.Open(out.path(s.name))
	}
	if err != nil {
		return nil, osutil.Cause(err)
	}
	s.stored = s.size
	if needed == complete {
		s.stored, err = f.Seek(0, io.SeekEnd)
		if err != nil {
			f.Close()
			return nil, osutil.Cause(err)
		}
	}
	return &readBack{ctx: ctx, shard: s, file: f}, nil
}

func (r *readBack) Size() int64 { return r.shard.stored }

func (r *readBack) ReadAt(p []byte, off int64) (int, error) {
	if err := r.shard.written.await(r.ctx, min(off+int64(len(p)), r.Size())); err != nil {
		return 0, err
	}
	if off-r.dropped >= 3*flushEvery {
		// Only pages that are on the disk can go. The writer's descriptor hears of a failure too.
		_ = unix.SyncFileRange(int(r.file.Fd()), r.dropped, flushEvery, unix.SYNC_FILE_RANGE_WAIT_BEFORE)
		_ = unix.Fadvise(int(r.file.Fd()), r.dropped, flushEvery, unix.FADV_DONTNEED)
		r.dropped += flushEvery
	}
	return r.file.ReadAt(p, off)
}

func (r *readBack) Close() error {
	if r.shard.written.await(r.ctx, complete) == nil {
		_ = unix.Fadvise(int(r.file.Fd()), 0, 0, unix.FADV_DONTNEED) // it is only a hint
	}
	return r.file.Close()
}
