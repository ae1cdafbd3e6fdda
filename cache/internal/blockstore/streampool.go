package blockstore

import (
	"slices"
	"sync"

	"shardfs/cache/internal/extent"
)

// maxIdleStreams bounds the connections and decoders that wait for their next fetch.
const maxIdleStreams = 16

// A streamPool holds the shared streams that are open.
type streamPool struct {
	mu      sync.Mutex
	streams []*sharedStream // the most recently used comes last
}

// acquire returns the stream of a seek range. The caller must release it.
func (p *streamPool) acquire(s *Store, seekRange extent.Extent) *sharedStream {
	p.mu.Lock()
	defer p.mu.Unlock()
	var st *sharedStream
	i := slices.IndexFunc(p.streams, func(other *sharedStream) bool { return other.seekRange == seekRange })
	if i >= 0 {
		st = p.streams[i]
		p.streams = slices.Delete(p.streams, i, i+1)
	} else {
		st = newSharedStream(s, seekRange)
	}
	st.users++
	p.streams = append(p.streams, st)
	return st
}

// release also closes the idle streams that are too many, have ended, or hold memory that a decoder waits for.
func (p *streamPool) release(st *sharedStream, d *decoders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	st.users--
	excess := len(p.streams) - maxIdleStreams
	p.closeIdleIf(func(idle *sharedStream) bool {
		excess--
		return excess >= 0 || idle.body == nil || d != nil && d.budget.Short()
	})
}

func (p *streamPool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeIdleIf(func(*sharedStream) bool { return true })
}

// closeIdleIf asks about the oldest stream first.
func (p *streamPool) closeIdleIf(unwanted func(*sharedStream) bool) {
	p.streams = slices.DeleteFunc(p.streams, func(st *sharedStream) bool {
		if st.users > 0 || !unwanted(st) {
			return false
		}
		st.close()
		st.cancel(nil)
		return true
	})
}

// isDecodingToDisk reports whether a stream is going to bring x without being asked. The
// prefetcher then has better things to do than to wait for its turn.
func (p *streamPool) isDecodingToDisk(x extent.Extent) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.streams, func(st *sharedStream) bool {
		return st.seekRange.Contains(x) && st.decodingToDisk.Load()
	})
}
