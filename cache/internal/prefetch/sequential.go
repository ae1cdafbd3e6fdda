package prefetch

import (
	"sync"
	"sync/atomic"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/policy"
)

type aheadStore interface {
	// ReadAhead makes the reads of a chunk that are about to come fast.
	ReadAhead(chunk extent.Extent)
}

// maxQueuedChunks bounds the chunks that wait to be read ahead.
const maxQueuedChunks = 1024

// startReadAhead returns the queue of chunks to read ahead.
func startReadAhead(s *scheduler, store aheadStore) chan<- extent.Extent {
	chunks := make(chan extent.Extent, maxQueuedChunks)
	s.spawn(func() {
		for {
			select {
			case chunk := <-chunks:
				s.submit(s.ctx, readAhead, func() func() {
					return func() { store.ReadAhead(chunk) }
				})
			case <-s.ctx.Done():
				return
			}
		}
	})
	return chunks
}

// A sequential shows the reads of one address space to a policy, and queues what that
// advises to read ahead.
//
// The policy is for one goroutine at a time, and a read must not wait for it. So a read that
// finds it busy leaves its position in a backlog, for the next read that does not.
type sequential struct {
	space *extent.AddressSpace
	ahead chan<- extent.Extent

	backlog backlog
	pattern atomic.Uint32 // these two are of the latest advice
	inRun   atomic.Bool

	mu     sync.Mutex // only ever taken with TryLock
	policy *policy.Policy
}

// An observation is a read in the positions of an address space.
type observation struct {
	read      policy.Range
	memberEnd int64
}

func newSequential(space *extent.AddressSpace, window int64, ahead chan<- extent.Extent) *sequential {
	return &sequential{space: space, ahead: ahead, policy: policy.New(space.End(), window)}
}

func (s *sequential) observe(r Read) policy.Advice {
	base := s.space.Position(r.Source, 0)
	o := observation{policy.Range{Start: base + r.Off, End: base + r.End()}, base + r.MemberEnd}
	if !s.mu.TryLock() {
		s.backlog.push(o)
		return s.guess()
	}
	defer s.mu.Unlock()
	for range backlogSize {
		earlier, ok := s.backlog.pop()
		if !ok {
			break
		}
		s.follow(earlier)
	}
	advice := s.follow(o)
	if s.pattern.Load() != uint32(advice.Pattern) || s.inRun.Load() != advice.Sequential {
		s.pattern.Store(uint32(advice.Pattern))
		s.inRun.Store(advice.Sequential)
	}
	return advice
}

// guess takes a read to be like the latest one that the policy has seen.
func (s *sequential) guess() policy.Advice {
	pattern := policy.Pattern(s.pattern.Load())
	return policy.Advice{Pattern: pattern, Sequential: pattern != policy.Shuffled && s.inRun.Load()}
}

func (s *sequential) follow(o observation) policy.Advice {
	advice := s.policy.Observe(o.read, o.memberEnd)
	if advice.Ahead.Empty() {
		return advice
	}
	for chunk := range s.space.Chunks(advice.Ahead.Start, advice.Ahead.End) {
		select {
		case s.ahead <- chunk:
		default:
			return advice
		}
	}
	return advice
}
