package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"shardfs/cmd/results"
)

// Checkpoint writes sharded checkpoints, reads each back, and removes the old ones.
type Checkpoint struct {
	Writers, Shards, ShardSize, Cycles, Keep int64
	NoFsync                                  bool
}

func (c *Checkpoint) threads() int64 { return c.Writers }

func (c *Checkpoint) run(ctx context.Context, s *session) (err error) {
	k, err := c.open(s, s.Dir, c.Cycles)
	if err != nil {
		return err
	}
	defer func() { err = k.close(err) }()
	for range c.Cycles {
		if err := k.save(ctx); err != nil {
			return err
		}
		if err := s.dropCachesIfAsked(); err != nil {
			return err
		}
		if err := k.restore(ctx); err != nil {
			return err
		}
		if err := k.retain(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A checkpointFolder owns a new folder. It removes by name what it wrote there, and nothing else.
type checkpointFolder struct {
	*Checkpoint
	dir, folder  string
	noise        noise
	oldest, next int64 // of the checkpoints that are there

	writing, reading, removing *phase
}

func (c *Checkpoint) open(s *session, dir string, cycles int64) (*checkpointFolder, error) {
	folder, err := os.MkdirTemp(dir, "shardfs-bench-")
	if err != nil {
		return nil, fmt.Errorf("checkpoints need a writable directory, which %s is not: %w", dir, errors.Unwrap(err))
	}
	need := float64(min(c.Keep+1, cycles)) * float64(c.Shards) * float64(c.ShardSize)
	if err := checkRoom(dir, need, "--shards, --shard-size or --keep"); err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	return &checkpointFolder{
		Checkpoint: c, dir: dir, folder: filepath.Base(folder), noise: newNoise(s.Seed),
		writing:  s.newPhase("checkpoint write", c.Writers),
		reading:  s.newPhase("checkpoint read", c.Writers),
		removing: s.newPhase("retention", c.Writers),
	}, nil
}

// checkRoom fails if dir has fewer than need bytes free. A filesystem that reports no size passes.
func checkRoom(dir string, need float64, flags string) error {
	f, err := results.FilesystemOf(dir)
	if err == nil && f.SizeBytes > 0 && need > float64(f.FreeBytes) {
		return fmt.Errorf("this needs %s in %s, which has %s free; lower %s",
			humanize.IBytes(uint64(min(need, math.MaxInt64))), dir, humanize.IBytes(uint64(f.FreeBytes)), flags)
	}
	return err
}

func (k *checkpointFolder) step(n int64) string { return fmt.Sprintf("%s/step-%06d", k.folder, n) }
func (k *checkpointFolder) shard(n, shard int64) string {
	return fmt.Sprintf("%s/shard-%05d.bin", k.step(n), shard)
}
func (k *checkpointFolder) path(name string) string { return k.dir + "/" + name }

// save renames nothing, which the mounters of object stores may not allow.
func (k *checkpointFolder) save(ctx context.Context) error {
	n := k.next
	p := k.writing
	began := time.Now()
	if err := p.timed(func() error { return os.Mkdir(k.path(k.step(n)), 0o700) }); err != nil {
		return err
	}
	k.next++
	err := p.each(ctx, k.Shards, func(ctx context.Context, w *worker, shard int64) error { return k.write(ctx, w, n, shard) })
	if err == nil && !k.NoFsync {
		err = p.timed(func() error { return errors.Join(syncDir(k.path(k.step(n))), syncDir(k.path(k.folder))) })
	}
	if err == nil {
		p.workers[0].note("checkpoint", began, 1, k.Shards*k.ShardSize, k.step(n))
		p.commit()
	}
	return err
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // this filesystem cannot sync a directory
}

func (k *checkpointFolder) write(ctx context.Context, w *worker, n, shard int64) error {
	name, began := k.shard(n, shard), time.Now()
	f, err := os.OpenFile(k.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = k.noise.write(ctx, f, w, n*k.Shards+shard, k.ShardSize)
	if err == nil && !k.NoFsync {
		written := time.Now()
		err = f.Sync()
		w.note("fsync", written, 1, 0, name)
	}
	err = errors.Join(err, f.Close())
	w.note("write", began, 1, k.ShardSize, name)
	return err
}

// restore evicts the latest checkpoint from the page cache, and reads it.
func (k *checkpointFolder) restore(ctx context.Context) error {
	n := k.next - 1
	p := k.reading
	for shard := range k.Shards {
		if err := withFile(k.path(k.shard(n, shard)), evictFromPageCache); err != nil {
			return err
		}
	}
	began := time.Now()
	err := p.each(ctx, k.Shards, func(ctx context.Context, w *worker, shard int64) error {
		defer w.note("read", time.Now(), 1, k.ShardSize, k.shard(n, shard))
		return withFile(k.path(k.shard(n, shard)), func(fd int, size int64) error {
			if size != k.ShardSize {
				return fmt.Errorf("it has %d bytes of the %d that were written", size, k.ShardSize)
			}
			return k.noise.check(ctx, fd, w, n*k.Shards+shard, size)
		})
	})
	if err == nil {
		p.workers[0].note("checkpoint", began, 1, k.Shards*k.ShardSize, k.step(n))
		p.commit()
	}
	return err
}

func evictFromPageCache(fd int, _ int64) error {
	_ = unix.Fdatasync(fd) // the kernel keeps dirty pages; a filesystem that cannot sync has none
	return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
}

// retain removes all but the latest checkpoints.
func (k *checkpointFolder) retain(ctx context.Context) error {
	p := k.removing
	for ; k.next-k.oldest > k.Keep; k.oldest++ {
		err := p.each(ctx, k.Shards, func(_ context.Context, w *worker, shard int64) error {
			defer w.note("delete", time.Now(), 1, k.ShardSize, k.shard(k.oldest, shard))
			return os.Remove(k.path(k.shard(k.oldest, shard)))
		})
		if err == nil {
			err = p.timed(func() error { return removeIfThere(k.path(k.step(k.oldest))) })
		}
		if err != nil {
			return err
		}
		p.commit()
	}
	return nil
}

// removeIfThere allows for object stores, where a directory goes with its last file.
func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// close reports the checkpoints that were whole when the run stopped, and removes the rest of its files.
func (k *checkpointFolder) close(stopped error) error {
	err := k.remove()
	if err != nil && stopped != nil {
		k.writing.Log.Warn(err.Error())
	}
	return cmp.Or(stopped, err, k.finish())
}

func (k *checkpointFolder) remove() (err error) {
	for n := k.oldest; n < k.next; n++ {
		for shard := range k.Shards {
			err = cmp.Or(err, removeIfThere(k.path(k.shard(n, shard))))
		}
		err = cmp.Or(err, removeIfThere(k.path(k.step(n))))
	}
	err = cmp.Or(err, removeIfThere(k.path(k.folder)))
	if err != nil {
		return fmt.Errorf("%s is left behind: %w", k.path(k.folder), err)
	}
	return nil
}

func (k *checkpointFolder) finish() (err error) {
	for _, p := range []*phase{k.writing, k.reading} {
		p.rollBack()
		if t := p.tally("checkpoint"); t.items > 0 {
			err = cmp.Or(err, p.finish(figures{"checkpoints": t.items}.count(p, "bytes", t.bytes)))
		}
	}
	k.removing.rollBack()
	if t := k.removing.tally("delete"); t.items > 0 {
		err = cmp.Or(err, k.removing.finish(figures{}.count(k.removing, "files", t.items)))
	}
	return err
}
