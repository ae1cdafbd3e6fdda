package predict

import (
	"slices"
	"time"

	"shardfs/fs/internal/order"
	"shardfs/index"
)

const (
	// A thread's order is first guessed at when it has read minSamples that follow no known order.
	// One that has been following an order gets more. At the start of each of its batches, a few
	// of its reads cannot be told to follow.
	minSamples          = 5
	minSamplesOnceKnown = 10

	// fullTrace is how many samples are enough for any guess. They may be up to maxTraceReads files.
	fullTrace     = 20
	maxTraceReads = 16 * fullTrace

	// maxThreads bounds the threads that are remembered. Each cat of a shell is one.
	maxThreads = 4096

	threadTimeout = time.Minute
)

// A thread is what is known of one reader, such as a DataLoader's worker.
type thread struct {
	id       int
	lastRead time.Time
	previous index.Node
	sample   int64 // that previous is a member of, or -1

	// trace has the first reads since the thread last followed an order. They are the start of an
	// epoch, unless isLater is set.
	trace    []index.Node
	samples  int // since the trace began, also after it was full
	adjacent int // how many of the trace's came soon after the one before in their shard
	isLater  bool

	// dueAt is the number of samples at which the next guess is due.
	dueAt int

	// retryAfter is set once a full trace has not been explained. A new one begins after so many samples.
	retryAfter int

	// start is a full trace from the start of an epoch that is waiting for a search.
	start []index.Node

	batches batchFinder
}

// note records a read. sample is -1 if the member is in none.
func (t *thread) note(read order.Read, sample int64, now time.Time) {
	previous := t.previous
	isNewSample := read.Member != previous && (sample < 0 || sample != t.sample)
	t.previous = read.Member
	t.sample = sample
	t.lastRead = now
	if read.Order != nil {
		t.noteExplained()
		return
	}
	if isNewSample {
		t.samples++
	}
	if t.retryAfter > 0 && t.dueAt == 0 && t.samples > t.retryAfter {
		t.beginTrace(fullTrace)
		t.isLater = true
		return
	}
	if t.samples > fullTrace || len(t.trace) == maxTraceReads {
		return
	}
	t.trace = append(t.trace, read.Member)
	if isNewSample && isAdjacent(previous, read.Member) {
		t.adjacent++
	}
	if t.isDue() && t.isSequential() {
		t.noteExplained()
	}
}

func isAdjacent(previous, member index.Node) bool {
	const near = 16 // members; a loader may skip some of each sample
	distance := member.Ordinal() - previous.Ordinal()
	return previous != 0 && member.Shard() == previous.Shard() && 0 < distance && distance <= near
}

func (t *thread) beginTrace(dueAt int) {
	t.trace = t.trace[:0]
	t.samples = 0
	t.adjacent = 0
	t.dueAt = dueAt
}

// noteExplained says that the thread is following a known order. What comes next may be a new epoch.
func (t *thread) noteExplained() {
	t.beginTrace(minSamplesOnceKnown)
	t.isLater = false
	t.retryAfter = 0
	t.start = nil
}

// noteUnexplained says that a trace with so many samples has been guessed at in vain.
func (t *thread) noteUnexplained(samples int) {
	if samples < fullTrace {
		t.dueAt = fullTrace
		return
	}
	if !t.isLater {
		t.start = slices.Clone(t.trace)
	}
	t.dueAt = 0
	t.retryAfter = max(4*t.retryAfter, 4*fullTrace)
}

// isDue reports whether the thread's order is to be guessed at.
func (t *thread) isDue() bool { return t.dueAt > 0 && t.samples >= t.dueAt }

// isSequential reports whether the thread reads through the shards, which read-ahead serves better.
func (t *thread) isSequential() bool { return 4*t.adjacent >= 3*(min(t.samples, fullTrace)-1) }

// A batchFinder finds the size of a worker's batches, and how far apart they start, from the
// positions that it reads in an order that is not dealt out.
type batchFinder struct {
	order           order.Order
	start, previous int64 // of the run that the worker is in
	latest          batching
}

type batching struct{ size, period int64 }

// note returns a batching when two runs in a row have shown the same one.
func (f *batchFinder) note(o order.Order, position int64) (b batching, ok bool) {
	const maxSkipped = 3 // files that the kernel had
	if f.order != o {
		*f = batchFinder{order: o, start: position, previous: position}
		return batching{}, false
	}
	step := position - f.previous
	if 0 <= step && step <= maxSkipped+1 {
		f.previous = position
		return batching{}, false
	}
	b = batching{size: f.previous + 1 - f.start, period: position - f.start}
	ok = b == f.latest && b.period > b.size && b.period%b.size == 0 && position%b.size == 0
	*f = batchFinder{order: o, start: position, previous: position, latest: b}
	return b, ok
}
