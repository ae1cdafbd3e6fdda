package retry

import (
	"context"
	"errors"
	"io"
	"time"

	"shardfs/cache/internal/backend"
)

// A stream reads a range of an object through as many responses as it takes.
// Only time without progress counts against its patience, never the length of the range.
type stream struct {
	object   *Object
	ctx      context.Context
	pos, end int64
	patience time.Duration

	response     *response // nil between two requests
	hasRequested bool      // any further request counts as a retry
	stalls       int

	skipBuffer []byte
	skippedTo  int64 // the furthest that any response has come while still before pos
}

func (s *stream) Read(p []byte) (int, error) {
	if s.pos >= s.end {
		return 0, io.EOF
	}
	lastProgress := time.Now()
	for len(p) > 0 {
		if s.response == nil {
			var err error
			s.response, err = s.connect(lastProgress, nil)
			if err != nil {
				return 0, err
			}
		}
		if s.response.pos < s.pos {
			progressed, err := s.skip(lastProgress)
			if err != nil {
				return 0, err
			}
			if progressed {
				lastProgress = time.Now()
			}
			continue
		}
		n, err := s.receive(p, s.end, lastProgress)
		s.pos += int64(n)
		if n > 0 || err != nil {
			return n, err
		}
	}
	return 0, nil
}

// skip discards some of the bytes that a response has before pos. That is progress only if
// no response has come so far, or a store that always breaks early would be retried forever.
func (s *stream) skip(since time.Time) (progressed bool, err error) {
	if s.skipBuffer == nil {
		s.skipBuffer = make([]byte, 64<<10)
	}
	r := s.response
	if _, err := s.receive(s.skipBuffer, s.pos, since); err != nil {
		return false, err
	}
	if r.pos > s.skippedTo {
		s.skippedTo = r.pos
		return true, nil
	}
	if s.response == nil { // it broke without getting further
		return false, backend.Sleep(s.ctx, s.object.host.backoff(4))
	}
	return false, nil
}

// connect requests the rest of the range, and keeps the object's outage up to date.
func (s *stream) connect(since time.Time, abandoned <-chan struct{}) (*response, error) {
	o := s.object
	if s.hasRequested {
		o.counters.Retries.Add(1)
	}
	s.hasRequested = true
	pos := s.pos // an attempt that has lost a race may outlive this call
	request := hedgedRequest[*response]{
		host:      o.host,
		try:       func(ctx context.Context) (*response, error) { return o.request(ctx, pos, s.end) },
		since:     since,
		patience:  s.patience,
		retries:   &o.counters.Retries,
		abandoned: abandoned,
		onFault:   func(f fault) { o.recordFault(pos, since, f) },
	}
	winner, err := request.run(s.ctx)
	if err != nil {
		failedForGood := s.ctx.Err() == nil && !errors.Is(err, ErrOutage) && !errors.Is(err, errAbandoned)
		if failedForGood {
			o.endOutage()
		}
		return nil, err
	}
	o.endOutage()
	winner.value.cancel = winner.cancel
	return winner.value, nil
}

// minProgress is how much a response must deliver within the stall timeout.
const minProgress = 4 << 10

// receive reads from the response, no further than the offset limit. It drops a response that
// ends or breaks. If the response stalls, a request for the rest is raced against it, and
// the first to deliver goes on. So receive may return neither bytes nor an error.
func (s *stream) receive(p []byte, limit int64, since time.Time) (int, error) {
	r := s.response
	p = p[:min(int64(len(p)), limit-r.pos, r.end-r.pos)]

	// The timer's function sets these before it closes hedgeEnded.
	var (
		hedge       *response
		hedgeErr    error
		interrupted bool
	)
	delivered := make(chan struct{})
	hedgeEnded := make(chan struct{})
	timer := time.AfterFunc(s.stallTimeout(), func() {
		defer close(hedgeEnded)
		hedge, hedgeErr = s.connect(since, delivered)
		select {
		case <-delivered:
		default:
			interrupted = true
			r.cancel()
		}
	})
	n, readErr := io.ReadAtLeast(r.body, p, min(len(p), minProgress))
	s.object.counters.Bytes.Add(int64(n))
	if !timer.Stop() {
		if readErr == nil {
			close(delivered)
		}
		<-hedgeEnded
	}

	if interrupted && readErr != nil {
		s.Close()
		s.response = hedge
		s.stalls++ // the link may be merely slow, so the next response gets longer
		return 0, hedgeErr
	}
	hedge.close()
	r.pos += int64(n)
	if readErr != nil || r.pos == r.end {
		s.Close()
	}
	return n, nil
}

func (s *stream) stallTimeout() time.Duration {
	stalls := s.stalls
	if !s.object.Seeks() {
		stalls += 5 // wait 32 times as long, since a new response would start from the first byte
	}
	return min(s.object.host.stallTimeout(stalls), s.patience)
}

func (s *stream) Close() error {
	s.response.close()
	s.response = nil
	return nil
}
