package codec

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// content mixes noise, text and zeros, so that it takes every kind of block.
func content(seed uint64, size int) []byte {
	rng := rand.New(rand.NewPCG(seed, 0))
	var data []byte
	for len(data) < size {
		switch end := len(data) + rng.IntN(90_000); rng.IntN(3) {
		case 0:
			for len(data) < end {
				data = append(data, byte(rng.Uint32()))
			}
		case 1:
			for len(data) < end {
				data = fmt.Appendf(data, "word%d ", rng.IntN(500))
			}
		default:
			data = append(data, make([]byte, end-len(data))...)
		}
	}
	return data[:size]
}

func gzipped(data []byte, memberSize int) []byte {
	var out bytes.Buffer
	for member := range slices.Chunk(data, memberSize) {
		w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed+len(member)%2*3)
		w.Header = gzip.Header{Name: "name", Comment: "comment", Extra: []byte("extra")}
		_, _ = w.Write(member)
		w.Close()
	}
	return out.Bytes()
}

func zlibbed(data []byte) []byte {
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func TestAZlibStreamIsCheckedToItsEnd(t *testing.T) {
	stream := zlibbed(content(1, 100_000))
	if _, _, err := scan(stream[:len(stream)-1]); err == nil || !strings.Contains(err.Error(), "zlib stream is cut short") {
		t.Errorf("a cut stream gave %v", err)
	}
	stream[len(stream)-1] ^= 1
	if _, _, err := scan(stream); err == nil || !strings.Contains(err.Error(), "fails its checksum") {
		t.Errorf("a wrong checksum gave %v", err)
	}
}

const skippable = "\x5e\x2a\x4d\x18\x02\x00\x00\x00ab"

func zstded(data []byte, frameSize int, options ...zstd.EOption) []byte {
	out := bytes.NewBufferString(skippable)
	w, _ := zstd.NewWriter(nil, append(options, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))...)
	for frame := range slices.Chunk(data, frameSize) {
		w.Reset(out)
		_, _ = w.Write(frame)
		w.Close()
	}
	return append(out.Bytes(), skippable...)
}

func scan(stream []byte) (data, stored []byte, err error) {
	s, err := NewScan(context.Background(), bytes.NewReader(stream), int64(len(stream)), NewBudget(8<<20))
	if s == nil {
		return nil, nil, errors.Join(err, errors.New("not compressed"))
	}
	defer s.Close()
	if data, err = io.ReadAll(io.LimitReader(s, 64<<20)); err != nil || len(data) == 64<<20 {
		return nil, nil, errors.Join(err, errors.New("not read"))
	}
	return data, s.Map(), nil
}

// readRange also returns how much of the stream was asked for.
func readRange(stored, stream []byte, off, end int) (data []byte, asked int64, err error) {
	m, err := OpenMap(bytes.NewReader(stored))
	if err != nil {
		return nil, 0, err
	}
	r := m.Range(context.Background(), func(off, end int64) io.ReadCloser {
		asked += end - off
		return io.NopCloser(io.NewSectionReader(bytes.NewReader(stream), off, max(end-off, 0)))
	}, NewBudget(8<<20), int64(off), min(int64(end), m.Size()))
	defer r.Close()
	data, err = io.ReadAll(r)
	return data, asked, err
}

func TestAnyRangeIsReadFromAPointNearIt(t *testing.T) {
	want := content(1, 5<<20+123)
	for name, test := range map[string]struct {
		stream []byte
		seeks  bool
	}{
		"gzip":           {gzipped(want, len(want)), true},
		"gzip members":   {gzipped(want, 65280), true},
		"gzip and zeros": {slices.Concat(gzipped(want[:99], 99), make([]byte, 99), gzipped(want[99:], 2<<20+1), make([]byte, 100_000)), true},
		"zlib":           {zlibbed(want), true},
		"zstd":           {zstded(want, len(want), zstd.WithWindowSize(64<<20)), false},
		"zstd frames":    {zstded(want, 300_000), true},
		"aligned frames": {zstded(want, BlockSize), true},
	} {
		t.Run(name, func(t *testing.T) {
			got, stored, err := scan(test.stream)
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("the scan gave %d bytes and %v", len(got), err)
			}
			m, _ := OpenMap(bytes.NewReader(stored))
			if m.Seeks() != test.seeks || len(stored) > len(test.stream)/50 || m.Memory() > 9<<20 {
				t.Errorf("a map of %d bytes: %+v", len(stored), m.header)
			}
			rng := rand.New(rand.NewPCG(2, 0))
			for block := range len(want)/BlockSize + 1 {
				off := block*BlockSize + rng.IntN(2)*rng.IntN(123)
				end := min(off+1+rng.IntN(2*BlockSize), len(want))
				got, asked, err := readRange(stored, test.stream, off, end)
				if err != nil || !bytes.Equal(got, want[off:end]) || test.seeks && asked > int64(len(test.stream))/2 {
					t.Fatalf("bytes %d to %d: got %d and %v, from %d of the stream", off, end, len(got), err, asked)
				}
			}
		})
	}
}

func TestDamageIsFoundByAScanAndByARead(t *testing.T) {
	want := content(3, 1500_000)
	for _, stream := range [][]byte{gzipped(want, len(want)), zstded(want, 400_000)} {
		_, stored, _ := scan(stream)
		for _, cut := range []int{5, 12, len(stream) / 2, len(stream) - 11, len(stream) - 1} {
			if _, _, err := scan(stream[:cut]); err == nil || !strings.Contains(err.Error(), fmt.Sprint("cut short at byte ", cut)) {
				t.Errorf("cut at %d: %v", cut, err)
			}
		}
		for _, tail := range []string{"garbage", "\x00\x00garbage"} {
			if _, _, err := scan(append(bytes.Clone(stream), tail...)); !errors.Is(err, errTrailing) {
				t.Errorf("%q at the end: %v", tail, err)
			}
		}
		for at := 1000; at < len(stream); at += len(stream) / 5 {
			damaged := bytes.Clone(stream)
			damaged[at] ^= 4
			if got, _, err := scan(damaged); err == nil && !bytes.Equal(got, want) {
				t.Errorf("the scan onPoint a changed byte %d", at)
			}
			got, _, err := readRange(stored, damaged, 0, len(want))
			if !bytes.HasPrefix(want, got) || len(got) < len(want) && !errors.Is(err, ErrMismatch) {
				t.Errorf("byte %d is changed: got %d bytes and %v", at, len(got), err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	const zeros = "\x02\x00\x10\x00" // a block that repeats one byte 128 Ki times
	for stream, want := range map[string]string{
		zstdMagic + "\x00\xb0" + zeros:                          "window of 4.0 GiB exceeds the limit",
		zstdMagic + "\x01\x58\x07" + zeros:                      "dictionary",
		zstdMagic + "\x00\x58" + strings.Repeat(zeros, 100_000): "exceeds the limit on decompression",
	} {
		s, _ := NewScan(t.Context(), strings.NewReader(stream), int64(len(stream)), NewBudget(1<<20))
		if n, err := io.Copy(io.Discard, s); err == nil || !strings.Contains(err.Error(), want) || n > 2<<30 {
			t.Errorf("got %d bytes and %v, want %q", n, err, want)
		}
	}
}

// FuzzScan holds the scan to the libraries' own readers, and a read to the scan.
func FuzzScan(f *testing.F) {
	data := content(4, 3000)
	f.Add(gzipped(data, 1000))
	f.Add(zstded(data, 1000))
	f.Fuzz(func(t *testing.T, stream []byte) {
		got, stored, err := scan(stream)
		if err != nil {
			return
		}
		if again, _, err := readRange(stored, stream, 0, len(got)); err != nil || !bytes.Equal(again, got) {
			t.Fatalf("the scan gave %d bytes, and a read %d and %v", len(got), len(again), err)
		}
		var reference io.Reader
		if detect(stream) == zstdKind {
			reference, err = zstd.NewReader(bytes.NewReader(stream), zstd.WithDecoderConcurrency(1))
		} else if reference, err = gzip.NewReader(bytes.NewReader(stream)); err != nil {
			return
		}
		if want, readErr := io.ReadAll(reference); err == nil && readErr == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes, want %d", len(got), len(want))
		}
	})
}

func FuzzMap(f *testing.F) {
	want := content(5, 1200_000)
	stream := gzipped(want, len(want))
	_, stored, _ := scan(stream)
	f.Add(stored)
	f.Fuzz(func(t *testing.T, stored []byte) {
		const off = 4 * BlockSize
		if got, _, err := readRange(stored, stream, off, off+100); err == nil && len(got) == 100 && !bytes.Equal(got, want[off:off+100]) {
			t.Fatal("wrong bytes")
		}
	})
}
