// Package repair keeps an open index usable when its file is damaged. It runs operations on the
// current file, and has that file replaced when one of them meets damage. How a new file is made
// is up to its caller. An operation that meets no damage takes no lock.
package repair

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/index/internal/file"
	"shardfs/index/internal/table"
	"shardfs/index/internal/tree"
)

// pause keeps a repair that cannot succeed from running at every request.
const pause = 10 * time.Second

// A RebuildFunc returns a new file with the same content as a damaged one.
type RebuildFunc func(damaged *file.File) (*file.File, error)

// An Index is a tree whose file can be replaced. It is safe for concurrent use.
type Index struct {
	current atomic.Pointer[tree.Tree]
	rebuild RebuildFunc
	log     *slog.Logger

	mu       sync.Mutex   // held during a repair
	owned    []*file.File // mapped until Close, since readers may still be in them
	failure  error        // of the latest repair
	failedAt time.Time
}

// New returns an index that starts with f. Close closes f too if owned is set.
func New(f *file.File, owned bool, rebuild RebuildFunc, log *slog.Logger) *Index {
	x := &Index{rebuild: rebuild, log: log}
	x.current.Store(tree.New(f))
	if owned {
		x.owned = []*file.File{f}
	}
	return x
}

// Close releases the files. No other call may be under way or follow.
func (x *Index) Close() {
	for _, f := range x.owned {
		f.Close()
	}
}

// File returns the current file, for what is in its catalog. Anything else must be read in Do.
func (x *Index) File() *file.File { return x.current.Load().File }

// Do runs op on the tree. If op meets damage, the index is repaired and op runs once more, so
// op must be able to start again. Nodes and cursors stay valid across a repair.
func (x *Index) Do(op func(*tree.Tree)) error {
	t := x.current.Load()
	damage := table.Guard(func() { op(t) })
	if damage == nil {
		return nil
	}
	if err := x.repair(t, damage); err != nil {
		return fmt.Errorf("index %s is damaged (%w) and cannot be rebuilt: %w", t.Path, damage, err)
	}
	damage = table.Guard(func() { op(x.current.Load()) })
	if damage != nil && !errors.Is(damage, table.ErrChecksum) && !errors.Is(damage, table.ErrUnreadable) {
		// A malformed section passes its checksums, so every further repair would copy it again.
		x.mu.Lock()
		defer x.mu.Unlock()
		x.setFailure(damage)
	}
	return damage
}

func (x *Index) repair(damaged *tree.Tree, damage error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.current.Load() != damaged {
		return nil // another operation has repaired it
	}
	if x.failure != nil && time.Since(x.failedAt) < pause {
		return x.failure
	}
	x.log.Warn(fmt.Sprintf("index %s is damaged (%v); rebuilding the damaged parts from the shards", damaged.Path, damage))
	damaged.DiscardCopy()
	f, err := x.rebuild(damaged.File)
	x.setFailure(err)
	if err != nil {
		return err
	}
	x.owned = append(x.owned, f)
	x.current.Store(tree.New(f))
	return nil
}

func (x *Index) setFailure(err error) {
	x.failure = err
	x.failedAt = time.Now()
}
