package blockstore

import (
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/policy"
)

// This file decides what to fetch for a read that has missed.

// maxExtra is how much of the rest of its sample is fetched with a member.
const maxExtra = 256 << 10

// headerRoom is how far into a member's extent its first byte may lie.
const headerRoom = 4 << 10

// fetchOnDemand starts fetching the rest of a read, and what its reader is going to ask for
// next. It returns the entry that the rest starts in. It returns nil if nothing more than the
// rest is wanted, or if there is no room: the caller then reads the rest for itself.
func (s *Store) fetchOnDemand(r *Request, rest extent.Extent, timeout time.Duration) *memory.Entry {
	src := &s.sources[r.Source]
	if src.changed.Load() {
		return nil
	}
	if r.Member.Size > policy.Small && src.file.Remote {
		jumpsIntoMember := r.Advice.Jumps && rest.Off > r.Member.Off+headerRoom // to a row of a large array, say
		if jumpsIntoMember && r.Advice.Browsing && src.Seeks() {
			return nil
		}
		want := rest
		if !jumpsIntoMember {
			want.Size = max(rest.Size, min(r.Member.End()-rest.Off, policy.Small))
		}
		return s.fetchBlocks(want, rest.Off, timeout)
	}

	want := rest
	for _, whole := range [...]extent.Extent{r.Member, r.Sample} {
		if whole.Contains(rest) && whole.Size <= min(policy.Small, r.Member.Size+maxExtra) {
			want = whole
		}
	}
	if s.blockIsWorthFetching(r.Advice, rest) {
		return s.fetchBlocks(want, rest.Off, timeout)
	}
	// An optional read may give up, and its fetch then serves the read that follows it.
	if want != rest || r.Optional && src.file.Remote {
		return s.fetchSampleBuffer(want, timeout)
	}
	return nil
}

// blockIsWorthFetching is false if the rest of the block around x would be evicted unread.
func (s *Store) blockIsWorthFetching(advice policy.Advice, x extent.Extent) bool {
	if advice.Sequential || !s.sources[x.Source].Seeks() {
		return true
	}
	if advice.Browsing {
		return false
	}
	return advice.Pattern == policy.Shuffled && s.inFixedRegion(x) || s.reserveOnDisk(x)
}

func (s *Store) fetchSampleBuffer(want extent.Extent, timeout time.Duration) *memory.Entry {
	buffer, isNew := s.memory.Claim(want, memory.Reader)
	if isNew {
		s.startFetch([]*memory.Entry{buffer}, timeout)
	}
	return buffer
}

// fetchBlocks starts fetching the missing blocks of want, and returns the one that holds offset needed.
func (s *Store) fetchBlocks(want extent.Extent, needed int64, timeout time.Duration) *memory.Entry {
	// This block is claimed even if it seems to be on disk, since the disk tier has just missed.
	block, isNew := s.memory.Claim(s.space.Block(want.Source, needed), memory.Reader)
	if block == nil {
		return nil
	}
	var claimed *memory.Entry
	if isNew {
		claimed = block
	}
	for _, run := range s.claimRuns(want, claimed) {
		s.startFetch(run, timeout)
	}
	return block
}

func (s *Store) startFetch(run []*memory.Entry, timeout time.Duration) {
	s.fetches.Go(func() {
		_ = s.fetch(run, timeout, memory.Stage) // its readers get the error from the entries
	})
}

// claimRuns claims the missing blocks of want, and returns them as runs of adjacent blocks.
// claimed, if set, is one of them that the caller has claimed already.
func (s *Store) claimRuns(want extent.Extent, claimed *memory.Entry) [][]*memory.Entry {
	var runs [][]*memory.Entry
	extendsRun := false
	for off := want.Off - want.Off%blockSize; off < want.End(); off += blockSize {
		block := claimed
		if claimed == nil || claimed.Off != off {
			block, _ = s.claimIfMissing(want.Source, off)
		}
		switch {
		case block == nil:
		case extendsRun:
			runs[len(runs)-1] = append(runs[len(runs)-1], block)
		default:
			runs = append(runs, []*memory.Entry{block})
		}
		extendsRun = block != nil
	}
	return runs
}

// claimIfMissing claims the block at an offset, unless it is on disk, in memory or being
// fetched. isFull says that it is missing, but that there is no room for it.
func (s *Store) claimIfMissing(source int, off int64) (claimed *memory.Entry, isFull bool) {
	block := s.space.Block(source, off)
	if s.memory.Find(block, memory.Prefetcher) != nil || s.isOnDisk(block) {
		return nil, false
	}
	entry, isNew := s.memory.Claim(block, memory.Prefetcher)
	if !isNew {
		return nil, entry == nil
	}
	return entry, false
}
