package source

import (
	"context"
	"errors"
	"io"
	"time"
)

// A stream reads a range of an object through as many responses as it takes.
// Only silence counts against its patience, never the length of the range.
type stream struct {
	object   *object
	ctx      context.Context
	pos, end int64
	patience time.Duration

	reply   *reply
	discard []byte
	begun   bool
	stalls  int
	reached int64 // the furthest that any reply has come while its bytes were thrown away
}

func (s *stream) Read(p []byte) (int, error) {
	if s.pos >= s.end {
		return 0, io.EOF
	}
	for since := time.Now(); len(p) > 0; {
		if s.reply == nil {
			var err error
			if s.reply, err = s.connect(since, nil); err != nil {
				return 0, err
			}
		}
		r, upTo, into := s.reply, s.end, p
		early := r.pos < s.pos // these bytes are thrown away
		if early {
			if s.discard == nil {
				s.discard = make([]byte, 64<<10) // p may be a single byte
			}
			upTo, into = s.pos, s.discard
		}
		n, err := s.receive(into[:min(int64(len(into)), upTo-r.pos, r.end-r.pos)], since)
		switch {
		case err != nil:
			return 0, err
		case n > 0 && !early:
			s.pos += int64(n)
			return n, nil
		case early && r.pos > s.reached:
			s.reached, since = r.pos, time.Now()
		case s.reply == nil && early:
			if err := sleep(s.ctx, s.object.host.backoff(4)); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}

func (s *stream) connect(since time.Time, abandoned <-chan struct{}) (*reply, error) {
	o, pos := s.object, s.pos
	if s.begun {
		o.counters.Retries.Add(1)
	}
	s.begun = true
	p := pursuit{
		host: o.host, since: since, patience: s.patience, retries: &o.counters.Retries, abandoned: abandoned,
		onFault: func(f fault) { o.noteFault(pos, since, f) },
	}
	r, cancel, err := pursue(s.ctx, p, func(ctx context.Context) (*reply, error) { return o.get(ctx, pos, s.end) })
	switch {
	case err == nil:
		r.cancel = cancel
		o.noteAnswer()
	case s.ctx.Err() == nil && !errors.Is(err, ErrOutage) && !errors.Is(err, errAbandoned):
		o.noteAnswer()
	}
	return r, err
}

// leastProgress is how much a reply must deliver not to count as stalled.
const leastProgress = 4 << 10

// receive reads from the reply, and drops it if it ends or breaks. If it stalls,
// a request for the rest is raced against it, and the first to deliver goes on.
func (s *stream) receive(p []byte, since time.Time) (n int, err error) {
	var rival *reply
	r, won, raced, lost := s.reply, make(chan struct{}), make(chan struct{}), false
	stalls := s.stalls
	if !s.object.Seeks() {
		stalls += 5 // a rival would start from the first byte
	}
	timer := time.AfterFunc(min(s.object.host.stall(stalls), s.patience), func() {
		defer close(raced)
		rival, err = s.connect(since, won)
		select {
		case <-won:
		default:
			lost = true
			r.cancel()
		}
	})
	n, broke := io.ReadAtLeast(r.body, p, min(len(p), leastProgress))
	s.object.counters.Bytes.Add(int64(n))
	if !timer.Stop() {
		if broke == nil {
			close(won)
		}
		<-raced
	}
	if lost && broke != nil {
		s.Close()
		s.reply = rival
		s.stalls++ // on a link that is merely slow, the next must not lose as soon
		return 0, err
	}
	rival.release()
	if r.pos += int64(n); broke != nil || r.pos == r.end {
		s.Close()
	}
	return n, nil
}

func (r *reply) release() {
	if r != nil {
		r.cancel()
		r.close()
	}
}

func (s *stream) Close() error {
	s.reply.release()
	s.reply = nil
	return nil
}
