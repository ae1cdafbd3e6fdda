// Package prefetch decides what to fetch before it is read, and how many such fetches run at
// once. The fetching itself, and the room for it, belong to a Store.
//
// Three predictors feed one scheduler:
//
//	sequential.go   reads in order: a growing window ahead of each reader
//	fill.go         shuffled reads: whole shards, as far as the caches have room
//	schedule.go     an order that is known beforehand: exactly the samples to come
//
// A prediction is only a hint. What cannot be queued, or fails, is left to the read that needs it.
package prefetch

import (
	"sync/atomic"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/policy"
)

// A Store does the fetching for all three predictors.
type Store interface {
	aheadStore
	fillStore
	scheduleStore
}

// Config says what is prefetched, and within which limits.
type Config struct {
	Store Store

	// Content lays out the sources that members are read from, and Stored the files as they are stored.
	Content, Stored *extent.AddressSpace

	// Window bounds the bytes ahead of all sequential readers together.
	Window int64

	// MaxAhead bounds the fetches that run ahead of sequential readers, and is where the limit for
	// schedules starts. MaxFill bounds those of a fill.
	MaxAhead, MaxFill int

	// LongRun is how many bytes must be read in order for Streaming to report true.
	LongRun int64

	// Fetched returns the bytes that have been fetched so far, for any purpose. Retries returns
	// the requests that have had to be made again.
	Fetched, Retries func() int64

	// Remote says that the bytes cross a network, so that browsing must not start a fill.
	Remote bool

	// OnShuffle is called once, when the reads first turn out to be shuffled.
	OnShuffle func()
}

// A Prefetcher watches the reads of one mount. It is safe for concurrent use.
type Prefetcher struct {
	scheduler *scheduler
	content   *sequential
	stored    *sequential
	filler    *filler
	schedules *schedules
	browsing  browsing

	pattern atomic.Uint32 // of the latest read

	// shuffleScore rises with reads that look shuffled, and falls with scheduled ones.
	shuffleScore    atomic.Int64
	expectSchedules atomic.Bool

	runBytes atomic.Int64 // read in order since the last read that was shuffled or scheduled
	longRun  int64
}

// Start returns a prefetcher, which must be closed.
func Start(cfg Config) *Prefetcher {
	s := newScheduler([kinds]int{readAhead: cfg.MaxAhead, fill: cfg.MaxFill, scheduled: cfg.MaxAhead})
	ahead := startReadAhead(s, cfg.Store)
	p := &Prefetcher{
		scheduler: s,
		content:   newSequential(cfg.Content, cfg.Window, ahead),
		stored:    newSequential(cfg.Stored, cfg.Window, ahead),
		filler:    startFiller(s, cfg),
		schedules: newSchedules(s, cfg),
		longRun:   cfg.LongRun,
	}
	p.browsing.datasetBytes = cfg.Content.Bytes()
	p.browsing.isOver.Store(!cfg.Remote)
	return p
}

// Stop starts no more fetches. Those that are running end when the store gives them up.
func (p *Prefetcher) Stop() { p.scheduler.stop() }

// Close is Stop, and then waits for the running fetches.
func (p *Prefetcher) Close() {
	p.scheduler.stop()
	p.scheduler.running.Wait()
}

// A Read is a read that is about to be served.
type Read struct {
	extent.Extent
	MemberEnd int64 // the offset at which the file that is being read ends

	// Stored says that the read is of a shard's own bytes, as a streaming loader makes them.
	Stored bool
}

// A shuffled order that is about to be given as a schedule looks like any shuffle at first,
// and a fill would be wasted on it. So where schedules are expected, it takes shuffleProof
// unscheduled reads to show a shuffle. One of those outweighs shuffleWeight scheduled reads.
const (
	shuffleProof  = 1024
	shuffleWeight = 8
)

// Observe tells the predictors of a read, and returns how the read is best served. It never
// waits for another read. For a read on a schedule, it also returns the sample that was scheduled.
// If the advice is Browsing, EndBrowsingRead must follow the read.
func (p *Prefetcher) Observe(r Read) (advice policy.Advice, scheduled extent.Extent) {
	var isScheduled bool
	if !r.Stored {
		scheduled, isScheduled = p.schedules.noteRead(r.Extent)
	}
	if isScheduled {
		p.addToShuffleScore(-1)
		advice.Pattern = policy.Planned
	} else {
		advice = p.advise(r)
	}
	if policy.Pattern(p.pattern.Load()) != advice.Pattern {
		p.pattern.Store(uint32(advice.Pattern))
	}
	if advice.Jumps && !p.browsing.isOver.Load() {
		advice.Browsing = p.browsing.begin(r.Size, time.Now())
	}
	if advice.Pattern == policy.Shuffled && p.browsing.isOver.Load() {
		p.filler.noteShuffled(r.Size)
	}
	isUnordered := advice.Pattern == policy.Shuffled || advice.Pattern == policy.Planned
	if advice.Sequential {
		p.runBytes.Add(r.Size)
	} else if isUnordered && p.runBytes.Load() != 0 {
		p.runBytes.Store(0)
	}
	return advice, scheduled
}

// EndBrowsingRead says that a read has been served or deferred.
func (p *Prefetcher) EndBrowsingRead() { p.browsing.end() }

func (p *Prefetcher) advise(r Read) policy.Advice {
	if r.Stored {
		advice := p.stored.observe(r)
		if advice.Pattern == policy.Shuffled {
			advice.Pattern = policy.InOrder // many workers that each stream a shard must not start a fill
		}
		return advice
	}
	advice := p.content.observe(r)
	if advice.Pattern == policy.Shuffled && p.expectSchedules.Load() {
		score := p.addToShuffleScore(shuffleWeight)
		if score < shuffleProof*shuffleWeight {
			advice.Pattern = policy.Stray
		}
	}
	return advice
}

// addToShuffleScore returns the new score. Of two updates that race one may be lost, which does no harm.
func (p *Prefetcher) addToShuffleScore(n int64) int64 {
	old := p.shuffleScore.Load()
	score := min(max(old+n, 0), 2*shuffleProof*shuffleWeight)
	if score != old {
		p.shuffleScore.Store(score)
	}
	return score
}

// ExpectSchedules says that reads which look shuffled may prove to follow a schedule.
func (p *Prefetcher) ExpectSchedules() { p.expectSchedules.Store(true) }

// DelayFill keeps the next so many shuffled reads from starting a fill.
func (p *Prefetcher) DelayFill(reads int64) { p.filler.readsToIgnore.Store(reads) }

// NewSchedule returns an empty schedule, which must be closed before the prefetcher is.
func (p *Prefetcher) NewSchedule() *Schedule { return p.schedules.open() }

// Preload starts a fill that does not wait for a shuffle. Unless the prefetcher is stopped
// first, it calls done at the end, with the first error that trying again would not cure.
// It must come before the first Observe.
func (p *Prefetcher) Preload(done func(error)) { p.filler.preload(done) }

// Pattern returns the pattern that the latest read was part of.
func (p *Prefetcher) Pattern() policy.Pattern { return policy.Pattern(p.pattern.Load()) }

// Streaming reports whether more than Config.LongRun bytes have just been read in order.
func (p *Prefetcher) Streaming() bool { return p.runBytes.Load() > p.longRun }

// FillProgress reports whether a fill is running, and the most bytes that any fill has gone through.
func (p *Prefetcher) FillProgress() (running bool, bytes int64) {
	return p.filler.running.Load(), p.filler.progress.Load()
}
