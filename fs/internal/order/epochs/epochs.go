// Package epochs turns epoch plans into text files, and has a tracker watch the epochs that
// are opened. It does not own their algorithm (plan), their place in the tree (view), or the
// prefetching along them (order).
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

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/plan"
	"shardfs/fs/internal/split"
	"shardfs/index"
)

// Config is what plans are made of.
type Config struct {
	Index   *index.Index
	Tracker Tracker
	Log     *slog.Logger
	Kept    *keep.Store // remembers the opened epochs across a restart

	// Sets are the sets of samples that have plans. There are at most 256.
	Sets []Set

	Window int64 // in bytes
	Tail   plan.Tail
}

// A Set is samples that have plans: all of a dataset's, or those of one split.
type Set struct {
	Split *split.Split // nil for all

	// Labelled says that the mount shows their classes, and that plans are of the samples that have one.
	Labelled bool
}

// A plannedSet is what the plans of a Set are made from.
type plannedSet struct {
	Set
	samples order.IndexSamples
	dataset func() (plan.Dataset, error)
}

// Epochs opens the plans of one dataset. It is safe for concurrent use.
type Epochs struct {
	cfg     Config
	sets    []plannedSet
	watched *watchList

	cores chan struct{} // bounds the goroutines that render text
	texts textCache

	warnOfNoLabels, warnOfNotImages sync.Once
}

// New returns the plans of a dataset. It reads no shard.
func New(cfg Config) *Epochs {
	sampleSize := sync.OnceValues(func() (int64, error) {
		members, bytes, err := cfg.Index.InSamples()
		return plan.SampleSize(cfg.Index.Total().Samples, members, bytes), err
	})
	e := &Epochs{cfg: cfg, cores: make(chan struct{}, runtime.NumCPU())}
	for _, set := range cfg.Sets {
		var samples order.IndexSamples = cfg.Index.Samples(set.Labelled)
		if set.Split != nil {
			samples = set.Split
		}
		dataset := func() (plan.Dataset, error) {
			size, err := sampleSize()
			return plan.Dataset{Samples: samples.Len(), SampleSize: size, Window: cfg.Window, Tail: cfg.Tail}, err
		}
		e.sets = append(e.sets, plannedSet{set, samples, dataset})
	}
	e.watched = newWatchList(cfg.Tracker, e.sets, cfg.Kept)
	return e
}

// SetNames returns the name of each set's split, or "" for the set of all samples.
func (e *Epochs) SetNames() (names []string) {
	for _, set := range e.sets {
		name := ""
		if set.Split != nil {
			name = set.Split.Name
		}
		names = append(names, name)
	}
	return names
}

// onFreeCore runs some work in a group, once a core is free for it.
func (e *Epochs) onFreeCore(group *errgroup.Group, work func() error) {
	e.cores <- struct{}{}
	group.Go(func() (err error) {
		defer func() {
			// A panic fails only this request, as it would on the request's own goroutine.
			cause := recover()
			if cause != nil {
				err = fmt.Errorf("internal error: %v: %s", cause, debug.Stack())
			}
			<-e.cores
		}()
		return work()
	})
}

var fileName = regexp.MustCompile(`^(\d{1,9})-of-(\d{1,9})\.(txt|tsv|idx)$`)

// ErrNoPlan is the result of opening a name that is not a plan's.
var ErrNoPlan = errors.New("there is no such plan")

// Open makes the plan with a file name such as 0-of-8.txt, for the set with a number. To learn its
// size, it renders every line.
func (e *Epochs) Open(setNumber uint8, seed, epoch uint64, name string, appendPath AppendPath) (*File, error) {
	set := e.sets[setNumber]
	m := fileName.FindStringSubmatch(name)
	if m == nil {
		return nil, ErrNoPlan
	}
	rank, _ := strconv.ParseInt(m[1], 10, 64) // the pattern allows only numbers that fit
	world, _ := strconv.ParseInt(m[2], 10, 64)
	format := m[3]
	switch {
	case rank >= world || world > plan.MaxWorld:
		return nil, ErrNoPlan
	case format != "txt" && !set.Labelled:
		e.warnOfNoLabels.Do(func() {
			e.cfg.Log.Warn("a .tsv or .idx plan was asked for, but those need classes/; mount with [Config.Label]")
		})
		return nil, ErrNoPlan
	case format == "idx":
		e.warnOfNotImages.Do(func() {
			l, err := e.cfg.Index.Labelling()
			if err == nil && l.NotImages > 0 {
				e.cfg.Log.Warn("an .idx plan was asked for, but " + DescribeNotImages(l))
			}
		})
	}
	dataset, err := set.dataset()
	if err != nil {
		return nil, err
	}
	plans := e.watched.open(dataset, epochID{setNumber, seed, epoch, world})
	f := &File{epochs: e, samples: set.samples, plan: plans.Rank(rank), format: format, appendPath: appendPath}
	f.position = func(inClasses int64) int64 { return inClasses }
	if format == "idx" && set.Split != nil {
		f.position, err = set.Split.Positions()
		if err != nil {
			return nil, err
		}
	}
	return f, f.measure()
}

// DescribeNotImages explains a Labelling whose NotImages is not 0.
func DescribeNotImages(l index.Labelling) string {
	return fmt.Sprintf("ImageFolder would skip %d of %d files in classes/ for their extension (first: %s), "+
		"and .idx plans count them; choose other members with [Config.Main], or pass is_valid_file=lambda path: True",
		l.NotImages, l.Labelled, l.FirstNotImage)
}

// DescribeShortage explains what order.Config.OnShortage is told, for the readers of plans.
func DescribeShortage(need, room int64) string {
	return fmt.Sprintf("following an epoch plan takes about %s for each rank on the mount, "+
		"but the caches have room for %s in all, so samples are fetched in smaller runs; "+
		"raise [Config.Memory] or [Config.DiskSize], or lower [MountConfig.ShuffleWindow]",
		humanize.IBytes(uint64(need)), humanize.IBytes(uint64(room)))
}
