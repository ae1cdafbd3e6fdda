package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

type countingSource struct {
	missing
	data     []byte
	seeks    bool
	failFrom int64
	bytes    atomic.Int64
	open     atomic.Int64
}

func (s *countingSource) Seeks() bool { return s.seeks }

func (s *countingSource) Range(_ context.Context, off, end int64, _ time.Duration) io.ReadCloser {
	s.bytes.Add(end - off)
	s.open.Add(1)
	body := io.NopCloser(bytes.NewReader(s.data[off:end]))
	if end > s.failFrom {
		body = io.NopCloser(iotest.ErrReader(ErrChanged))
	}
	return closer{body, func() { s.open.Add(-1) }}
}

func TestACompactFileHasOnlyItsSpans(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for round := range 300 {
		whole := &countingSource{data: make([]byte, 5000), seeks: round%2 == 0, failFrom: 5000}
		for i := range whole.data {
			whole.data[i] = byte(rng.Uint32())
		}
		var spans []UsedSpan
		var want []byte
		for start := rng.Int64N(100); start < 4800; start += 101 + rng.Int64N(300) {
			spans = append(spans, UsedSpan{Start: start, End: start + 1 + rng.Int64N(100)})
			want = append(want, whole.data[start:spans[len(spans)-1].End]...)
		}
		file := Compact(File{Source: whole}, spans)
		read := func(off, end int64) ([]byte, error) {
			body := file.Range(t.Context(), off, end, 0)
			defer body.Close()
			return io.ReadAll(body)
		}
		off := rng.Int64N(file.Size())
		end := off + 1 + rng.Int64N(file.Size()-off)
		if got, err := read(off, end); err != nil || !bytes.Equal(got, want[off:end]) {
			t.Fatalf("round %d: bytes %d to %d differ: %v", round, off, end, err)
		}
		if whole.seeks && whole.bytes.Load() != end-off {
			t.Fatalf("%d bytes were fetched for %d", whole.bytes.Load(), end-off)
		}
		whole.failFrom = 2500
		if _, err := read(0, file.Size()); !errors.Is(err, ErrChanged) || whole.open.Load() != 0 {
			t.Fatalf("a fault gave %v, and left %d requests open", err, whole.open.Load())
		}
	}
}
