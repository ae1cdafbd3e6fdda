// Package advisor decides which chunks to bring into the kernel's page cache, and which to
// take out again. It makes no system call itself.
//
// Warming a whole chunk brings it in as one huge folio, which takes far less CPU than
// reading its members one by one.
package advisor

import (
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
)

// Pages moves the files that hold sources into and out of the page cache.
type Pages interface {
	Warm(source int, off, n int64) (wasCold bool)
	Drop(source int, off, n int64)
}

// Config says what an Advisor looks after.
type Config struct {
	Space *extent.AddressSpace
	Pages Pages

	// Backing is the tier that a cold chunk is read from.
	Backing meter.Tier

	// Available returns how many bytes the page cache could use.
	Available func() int64
}

const (
	// tickPeriod is how often the available memory is measured.
	tickPeriod = 5 * time.Second

	// warmTicks is how long a warmed chunk is trusted to stay in the page cache.
	warmTicks = 12

	// maxWarming bounds the chunks that are mapped at once, which count as the daemon's memory.
	maxWarming = 8

	// maxShortChunks bounds the slots for the last chunk of each source.
	maxShortChunks = 1 << 13
)

// An Advisor is safe for concurrent use. A read of a warm chunk takes no lock.
type Advisor struct {
	cfg     Config
	window  int64
	warming chan struct{} // has an element for each chunk that is being warmed

	// slots is a hash table with room for all chunks that the page cache could hold. A chunk
	// that loses its slot to another is merely warmed again.
	slots []slot

	ticks atomic.Int64
	fits  atomic.Bool

	mu       sync.Mutex
	timer    *time.Timer
	closed   bool
	streamed []streamedChunk // the oldest first
}

type slot struct {
	mu        sync.Mutex // held to change the slot, and while its chunk is being warmed
	isWarming atomic.Bool
	chunkID   atomic.Int64
	warmUntil atomic.Int64 // in ticks
	served    atomic.Int64 // bytes that readers have taken from the chunk
}

// A streamedChunk was warmed for a sequential reader.
type streamedChunk struct {
	extent.Extent
	wasCold bool
}

// New returns an advisor, which must be closed.
func New(cfg Config) *Advisor {
	available := cfg.Available()
	a := &Advisor{
		cfg:     cfg,
		window:  min(max(available/32, extent.ChunkSize), 32<<20),
		warming: make(chan struct{}, maxWarming),
		slots:   make([]slot, min(cfg.Space.End(), available)/extent.ChunkSize+int64(min(cfg.Space.Sources(), maxShortChunks))),
	}
	a.tick()
	return a
}

func (a *Advisor) tick() {
	a.fits.Store(a.cfg.Space.End() <= a.cfg.Available()/2)
	a.ticks.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.timer = time.AfterFunc(tickPeriod, a.tick)
	}
}

// Close stops the advisor's timer.
func (a *Advisor) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.timer.Stop()
}

// Window returns how far ahead of all sequential readers together it is worth warming.
func (a *Advisor) Window() int64 { return a.window }

// Fits reports whether the page cache has room for every byte twice: once in its shard,
// and once in its mounted file.
func (a *Advisor) Fits() bool { return a.fits.Load() }

// BeforeRead warms the chunks of a read, if the rest of them is likely to be read too.
func (a *Advisor) BeforeRead(read extent.Extent, advice policy.Advice, trace *meter.ReadTrace) {
	if advice.Sequential || advice.Pattern == policy.Shuffled && a.Fits() {
		for part := range read.Split(extent.ChunkSize) {
			s := a.warm(part, advice.Sequential, trace)
			s.served.Add(part.Size)
		}
	}
}

// WarmAhead warms the chunk that x starts in, for a sequential reader that will soon come to it.
func (a *Advisor) WarmAhead(x extent.Extent) { a.warm(x, true, nil) }

// WarmForShuffle warms the chunk that x starts in, and leaves it in the page cache.
func (a *Advisor) WarmForShuffle(x extent.Extent) { a.warm(x, false, nil) }

// NoteWritten says that x has just been written, so that its chunk needs no warming. If the
// page cache is short of room it is warmed all the same, so that it gets dropped later.
func (a *Advisor) NoteWritten(x extent.Extent) {
	if !a.Fits() {
		return
	}
	id, s := a.slotOf(x)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunkID.Store(id)
	s.warmUntil.Store(a.ticks.Load() + warmTicks)
}

func (a *Advisor) slotOf(x extent.Extent) (chunkID int64, s *slot) {
	chunkID = a.cfg.Space.ChunkNumber(x.Source, x.Off)
	return chunkID, &a.slots[chunkID%int64(len(a.slots))]
}

func (a *Advisor) isWarm(s *slot, chunkID int64) bool {
	return s.chunkID.Load() == chunkID && a.ticks.Load() < s.warmUntil.Load()
}

// warm returns the slot of the chunk that x starts in, once that is warm.
func (a *Advisor) warm(x extent.Extent, sequential bool, trace *meter.ReadTrace) *slot {
	id, s := a.slotOf(x)
	if a.isWarm(s, id) {
		return s
	}
	if s.isWarming.Load() {
		trace.Wait(a.cfg.Backing)
	}
	s.mu.Lock()
	if a.isWarm(s, id) {
		s.mu.Unlock()
		return s
	}
	trace.Wait(meter.Memory)
	chunk := a.cfg.Space.Chunk(x.Source, x.Off)
	s.isWarming.Store(true)
	a.warming <- struct{}{}
	wasCold := a.cfg.Pages.Warm(chunk.Source, chunk.Off, chunk.Size)
	<-a.warming
	s.isWarming.Store(false)
	s.served.Store(0)
	s.chunkID.Store(id)
	s.warmUntil.Store(a.ticks.Load() + warmTicks)
	s.mu.Unlock()

	if wasCold {
		trace.Reach(a.cfg.Backing)
	}
	if sequential {
		a.dropBehind(streamedChunk{chunk, wasCold})
	}
	return s
}

// dropBehind records the newest chunk of the sequential readers, and drops the one that is
// six windows behind it if that is of no more use. The kernel then reuses its pages, and need
// not evict anything that is still wanted.
func (a *Advisor) dropBehind(newest streamedChunk) {
	old, ok := a.pushStreamed(newest)
	if !ok {
		return
	}
	id, s := a.slotOf(old.Extent)
	s.mu.Lock()
	defer s.mu.Unlock()
	hasSlot := s.chunkID.Load() == id

	// Members that have been read are cached as mounted files. A chunk that was in the page
	// cache before we came may be of use to someone else.
	isDuplicate := old.wasCold && hasSlot && s.served.Load() > old.Size*3/4
	if a.Fits() && !isDuplicate {
		return
	}
	a.cfg.Pages.Drop(old.Source, old.Off, old.Size)
	if hasSlot {
		s.warmUntil.Store(0)
	}
}

func (a *Advisor) pushStreamed(newest streamedChunk) (oldest streamedChunk, isFull bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.streamed = append(a.streamed, newest)
	if int64(len(a.streamed)) <= 6*a.window/extent.ChunkSize {
		return streamedChunk{}, false
	}
	oldest = a.streamed[0]
	a.streamed = a.streamed[1:]
	return oldest, true
}
