package window

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAFileAndAStreamGiveTheSameBytes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	data := make([]byte, 3*StreamRead)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	for _, w := range []*Window{OnFile(bytes.NewReader(data), int64(len(data))), OnStream(iotest.HalfReader(bytes.NewReader(data)))} {
		for off := 0; off < len(data); off += r.IntN(9000) {
			n := r.IntN(20000)
			w.Hold(int64(off))
			got, err := w.Read(int64(off), n, r.IntN(StreamRead))
			if err != nil || !bytes.Equal(got, data[off:min(off+n, len(data))]) {
				t.Fatalf("%d bytes at %d: got %d, %v", n, off, len(got), err)
			}
		}
	}
}

func TestAFailureDoesNotPassForTheEnd(t *testing.T) {
	for _, w := range []*Window{OnFile(strings.NewReader("short"), 100), OnStream(iotest.ErrReader(io.ErrUnexpectedEOF))} {
		if _, err := w.Read(0, 10, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
	}
}
