// Package epochs makes epoch plans into files, and prefetches along those that
// readers turn out to follow. Package plan has the algorithm.
package epochs

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// Config is what plans are made of.
type Config struct {
	Index *index.Index
	Cache *cache.Reader
	Log   *slog.Logger
	Kept  *keep.Store // remembers which epochs were looked up

	// Labelled says that the mount has classes, and that plans are of their samples.
	Labelled bool

	Window int64
	Tail   plan.Tail
}

// Epochs is safe for concurrent use.
type Epochs struct {
	cfg     Config
	samples index.Samples
	dataset func() (plan.Dataset, error)

	writers  chan struct{}
	texts    texts
	follower *follower

	noLabels, skipped sync.Once // warnings
}

// New fetches nothing. Close must be called before the cache's.
func New(cfg Config) *Epochs {
	e := &Epochs{cfg: cfg, samples: cfg.Index.Samples(cfg.Labelled), writers: make(chan struct{}, runtime.NumCPU())}
	e.dataset = sync.OnceValues(func() (plan.Dataset, error) {
		members, bytes, err := cfg.Index.InSamples()
		size := plan.SampleSize(cfg.Index.Total().Samples, members, bytes)
		return plan.Dataset{Samples: e.samples.Len(), SampleSize: size, Window: cfg.Window, Tail: cfg.Tail}, err
	})
	e.follower = startFollower(e)
	return e
}

// Close stops the prefetching.
func (e *Epochs) Close() { e.follower.close() }

// write runs some work on a plan's text, once a core is free for it.
func (e *Epochs) write(group *errgroup.Group, work func() error) {
	e.writers <- struct{}{}
	group.Go(func() (err error) {
		defer func() {
			// The request's own goroutine would turn it into an error too.
			if cause := recover(); cause != nil {
				err = fmt.Errorf("internal error: %v: %s", cause, debug.Stack())
			}
			<-e.writers
		}()
		return work()
	})
}

// Reading is told of each member that a reader starts on. It never blocks.
func (e *Epochs) Reading(member index.Node) { e.follower.tell(member) }

// Number parses the name of a seed's or an epoch's directory.
func Number(name string) (n uint64, ok bool) {
	n, err := strconv.ParseUint(name, 10, 64)
	return n, err == nil
}

var fileName = regexp.MustCompile(`^(\d{1,9})-of-(\d{1,9})\.(txt|tsv|idx)$`)

// ErrNoPlan is the result of a name that makes no sense.
var ErrNoPlan = errors.New("there is no such plan")

// Open makes the plan with the given file name. It takes as long as writing it out.
func (e *Epochs) Open(seed, epoch uint64, name string, paths Paths) (*File, error) {
	m := fileName.FindStringSubmatch(name)
	if m == nil {
		return nil, ErrNoPlan
	}
	rank, _ := strconv.ParseInt(m[1], 10, 64) // the pattern allows only numbers that fit
	world, _ := strconv.ParseInt(m[2], 10, 64)
	switch {
	case rank >= world || world > plan.MaxWorld:
		return nil, ErrNoPlan
	case m[3] != "txt" && !e.cfg.Labelled:
		e.noLabels.Do(func() {
			e.cfg.Log.Warn("a .tsv or .idx plan was asked for, but those need classes/; mount with [Config.Label]")
		})
		return nil, ErrNoPlan
	case m[3] == "idx":
		e.skipped.Do(e.warnOfSkipped)
	}
	dataset, err := e.dataset()
	if err != nil {
		return nil, err
	}
	all := e.follower.learn(dataset, epochID{seed, epoch, world})
	f := &File{epochs: e, plan: all.Rank(rank), format: m[3], paths: paths}
	return f, f.measure()
}

func (e *Epochs) warnOfSkipped() {
	if l, err := e.cfg.Index.Labelling(); err == nil && l.NotImages > 0 {
		e.cfg.Log.Warn(fmt.Sprintf("an .idx plan was asked for, but %s", NotImages(l)))
	}
}

// NotImages explains a Labelling whose NotImages is not 0.
func NotImages(l index.Labelling) string {
	return fmt.Sprintf("ImageFolder would skip %d of %d files in classes/ for their extension (first: %s), and .idx plans count them; "+
		"choose other members with [Config.Main], or pass is_valid_file=lambda path: True", l.NotImages, l.Labelled, l.FirstNotImage)
}
