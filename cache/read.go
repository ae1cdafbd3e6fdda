package cache

import (
	"context"
	"fmt"

	"shardfs/cache/internal/policy"
)

// A Span is the bytes of a shard from Start up to End.
type Span struct{ Start, End int64 }

func (s Span) plus(n int64) Span  { return Span{s.Start + n, s.End + n} }
func (s Span) in(shard int) piece { return piece{shard, s.Start, s.End - s.Start} }

// A Request says where a read is.
type Request struct {
	Shard  int
	Offset int64

	// Member is the file that is being read, which tells one large file from a
	// run of small ones. Sample, if known, is all that may be read along with it.
	Member, Sample Span

	// Checked says that the caller has checksums for these bytes, so that they
	// may come from any version of a file.
	Checked bool

	// Again says that the bytes were wrong the last time, so that none may come
	// from a cache.
	Again bool

	// Optional says that the caller would rather fail than wait out a fault.
	Optional bool

	// Stored asks for the shard's own bytes, as a streaming loader does, and not
	// for its content. Such reads are read ahead of, but never start a fill.
	Stored bool

	// Waiter, if set, decides whether the read may wait for a remote source. The read
	// returns a *Deferred if it may not, and also in an outage.
	Waiter Waiter

	// Resumes is what the previous attempt at this read returned, if that was deferred.
	Resumes *Deferred

	ctx context.Context
}

// A Waiter is the caller of a read that may have to wait for a remote source.
type Waiter interface {
	// MayWait reports whether the caller can wait now. It is never called for cached bytes.
	MayWait() bool
}

// Read fills p, or fails.
func (c *Cache) Read(r Request, p []byte) error {
	c.started.Do(c.start)
	at, w := c.places[r.Shard].content, &c.members
	if r.Stored {
		at, w = c.places[r.Shard].stored, &c.files
	}
	if end := max(r.Offset+int64(len(p)), r.Member.End, r.Sample.End); r.Offset < 0 || end > at.End-at.Start {
		return fmt.Errorf("bytes %d to %d lie outside the shard", r.Offset, end)
	}
	if err := c.shards.checkOpened(at.source); err != nil {
		return err
	}
	r.Shard, r.Offset, r.Member, r.Sample = at.source, at.Start+r.Offset, r.Member.plus(at.Start), r.Sample.plus(at.Start)
	if r.Resumes != nil {
		return c.path.read(r, p, r.Resumes.advice, &c.meter) // the read-ahead has seen it already
	}
	if c.onRoute(r) {
		c.mu.Lock()
		c.doubt, c.run = max(c.doubt-1, 0), 0
		c.streaming.Store(false)
		c.mu.Unlock()
		c.pattern.Store(uint32(policy.Planned))
		return c.path.read(r, p, policy.Advice{Pattern: policy.Planned}, &c.meter)
	}
	advice := c.observe(w, r, len(p))
	c.pattern.Store(uint32(advice.Pattern))
	c.prefetch.follow(w.lane, advice, len(p))
	return c.path.read(r, p, advice, &c.meter)
}

// Where reads may be on a route, it takes shuffleProof reads off it to show a
// shuffle, since finding the route takes some. Each counts as routeWeight on it.
const shuffleProof, routeWeight = 1024, 8

func (c *Cache) observe(w *watch, r Request, n int) policy.Advice {
	base := w.lane.bases[r.Shard]
	c.mu.Lock()
	defer c.mu.Unlock()
	advice := w.policy.Observe(policy.Range{Start: base + r.Offset, End: base + r.Offset + int64(n)}, base+r.Member.End)
	switch {
	case advice.Pattern != policy.Shuffled:
	case r.Stored:
		advice.Pattern = policy.InOrder
	case c.mayBeRouted.Load():
		if c.doubt = min(c.doubt+routeWeight, 2*shuffleProof*routeWeight); c.doubt < shuffleProof*routeWeight {
			advice.Pattern = policy.Stray
		}
	}
	if advice.InRun {
		c.run += int64(n)
	} else if advice.Pattern == policy.Shuffled {
		c.run = 0
	}
	c.streaming.Store(c.run > c.longRun)
	return advice
}
