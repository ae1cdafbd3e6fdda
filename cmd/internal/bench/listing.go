package bench

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Listing walks a tree, and then looks for names that are not there.
type Listing struct {
	Workers, PageSize, Passes, Missing int64
	Stat                               bool
}

func (l *Listing) threads() int64 { return l.Workers }

func (l *Listing) run(ctx context.Context, s *session) (err error) {
	if err := s.dropCachesIfAsked(); err != nil {
		return err
	}
	var dirs []string
	for pass := range l.Passes {
		dirs, err = l.pass(ctx, s.newPhase(fmt.Sprint("listing ", pass+1), l.Workers))
		if err != nil {
			return err
		}
	}
	if l.Missing == 0 {
		return nil
	}
	return l.lookForMissing(ctx, s.newPhase("missing names", l.Workers), dirs)
}

// pass returns the directories that it found.
func (l *Listing) pass(ctx context.Context, p *phase) ([]string, error) {
	k := &walk{Listing: l, phase: p}
	k.changed.L = &k.mu
	k.addDir(".")
	if err := p.together(ctx, k.work); err != nil {
		return nil, err
	}
	pages := p.tally("page")
	if pages.items == 0 {
		return nil, fmt.Errorf("%s is empty; shardfs bench generate makes a tree", p.Dir)
	}
	return k.dirs, p.finish(figures{"directories": float64(len(k.dirs)), "first_batch_seconds": pages.firstDone}.count(p, "entries", pages.items))
}

func (l *Listing) lookForMissing(ctx context.Context, p *phase, dirs []string) error {
	slices.Sort(dirs)
	rng := p.random(0)
	names := make([]string, l.Missing)
	for i := range names {
		// The time keeps a run from meeting the misses that the last one left in a cache.
		names[i] = path.Join(dirs[rng.IntN(len(dirs))], fmt.Sprintf("missing-%x-%d", p.began.UnixNano(), i))
	}
	err := p.each(ctx, l.Missing, func(_ context.Context, w *worker, i int64) error {
		began := time.Now()
		_, err := lstat(p.path(names[i]))
		w.note("stat", began, 1, 0, names[i])
		switch {
		case err == nil:
			return fmt.Errorf("the made-up name %s exists; leave missing names out with --missing 0", p.path(names[i]))
		case !errors.Is(err, unix.ENOENT):
			return fmt.Errorf("cannot look for %s: %w", p.path(names[i]), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.finish(figures{}.count(p, "lookups", float64(l.Missing)))
}

// A walk hands out directories to list. A worker that has none stats the entries that another has
// listed, so that a tree with one directory keeps all workers busy too.
type walk struct {
	*Listing
	phase *phase

	mu      sync.Mutex
	changed sync.Cond
	jobs    []job
	busy    int64
	failed  bool
	dirs    []string
}

type job func(context.Context, *worker) error

func (k *walk) addDir(dir string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs = append(k.jobs, func(ctx context.Context, w *worker) error { return k.list(ctx, w, dir) })
	k.changed.Signal()
}

// offer reports whether an idle worker will do a job.
func (k *walk) offer(j job) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.busy+int64(len(k.jobs)) >= k.Workers {
		return false
	}
	k.jobs = append(k.jobs, j)
	k.changed.Signal()
	return true
}

func (k *walk) work(ctx context.Context, w *worker) (err error) {
	w.buf = make([]byte, max(k.PageSize*entrySize, minListBuffer))
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.changed.Broadcast()
	for !k.failed && (len(k.jobs) > 0 || k.busy > 0) {
		if len(k.jobs) == 0 {
			k.changed.Wait()
			continue
		}
		next := k.jobs[0]
		k.jobs = k.jobs[1:]
		k.busy++
		k.mu.Unlock()
		err = next(ctx, w)
		k.mu.Lock()
		k.busy--
		k.failed = k.failed || err != nil
	}
	return err
}

func (k *walk) list(ctx context.Context, w *worker, dir string) error {
	began := time.Now()
	fd, err := open(k.phase.path(dir), unix.O_RDONLY|unix.O_DIRECTORY)
	if isLostAndFound(dir, err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", k.phase.path(dir), err)
	}
	k.mu.Lock()
	k.dirs = append(k.dirs, dir)
	k.mu.Unlock()
	defer unix.Close(fd)
	for d := (directory{fd: fd, buf: w.buf}); !d.ended && ctx.Err() == nil; began = time.Now() {
		var page []string
		entries, err := d.read(k.PageSize, func(name []byte, kind byte) error {
			if kind == unix.DT_UNKNOWN { // as some filesystems leave it
				st, err := lstat(k.phase.path(path.Join(dir, string(name))))
				kind = byte(st.Mode >> 12)
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			if kind == unix.DT_DIR {
				k.addDir(path.Join(dir, string(name)))
			}
			if k.Stat {
				page = append(page, path.Join(dir, string(name)))
			}
			return nil
		})
		w.note("page", began, entries, 0, dir)
		if err != nil {
			return fmt.Errorf("cannot list %s: %w", k.phase.path(dir), err)
		}
		stat := func(ctx context.Context, w *worker) error { return k.stat(ctx, w, page) }
		if len(page) > 0 && !k.offer(stat) {
			if err := stat(ctx, w); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (k *walk) stat(ctx context.Context, w *worker, names []string) error {
	for _, name := range names {
		began := time.Now()
		if _, err := lstat(k.phase.path(name)); err != nil {
			return fmt.Errorf("cannot stat %s: %w", k.phase.path(name), err)
		}
		w.note("stat", began, 1, 0, name)
		if ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}
