package pack

import (
	"archive/tar"
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestHeadersReadBack(t *testing.T) {
	for _, length := range []int{1, 99, 100, 101, 511, 512, 513, 4000} {
		for _, size := range []int64{0, 1, 8<<30 - 1, 8 << 30, 1 << 50} {
			m := member{name: strings.Repeat("\xffa", length)[:length], size: size, file: &file{executable: size == 1}}
			headers := bytes.NewReader(m.appendHeaders(nil))
			h, err := tar.NewReader(headers).Next()
			if err != nil || headers.Len() > 0 || headers.Size() != m.headerSize() ||
				h.Name != m.name || h.Size != size || h.Mode&0o100 != 0 != m.file.executable || h.ModTime.UTC().Year() != 2000 || h.Typeflag != tar.TypeReg {
				t.Errorf("a name of %d bytes, and a size of %d: %+v, %v", length, size, h, err)
			}
		}
	}
}

func TestCutsKeepTheBoundsWithTheFewestShards(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		n, others, largest := 1+rng.IntN(300), rng.IntN(2)*rng.IntN(5), 1+rng.Int64N(1<<rng.IntN(10))
		maxBytes, maxCount := 1+rng.Int64N(1<<rng.IntN(15)), 1+rng.Int64N(1<<rng.IntN(9))
		bytes, counts, fewest, start := []int64{0}, []int64{0}, 1, 0
		for i := range n + others {
			bytes, counts = append(bytes, bytes[i]+1+rng.Int64N(largest)), append(counts, int64(min(i+1, n)))
			if i > start && (bytes[i+1]-bytes[start] > maxBytes || counts[i+1]-counts[start] > maxCount) {
				fewest, start = fewest+1, i
			}
		}
		cuts := cutEvenly(bytes, counts, maxBytes, maxCount)
		if len(cuts)-1 != fewest || cuts[0] != 0 || cuts[fewest] != n+others {
			t.Fatalf("cuts %v, want %d shards of %d", cuts, fewest, n+others)
		}
		var sizes, samples []int64
		for i, to := range cuts[1:] {
			sizes, samples = append(sizes, bytes[to]-bytes[cuts[i]]), append(samples, counts[to]-counts[cuts[i]])
			if to <= cuts[i] || to > cuts[i]+1 && (sizes[i] > maxBytes || samples[i] > maxCount) {
				t.Fatalf("shard %d of %v breaks a bound", i, cuts)
			}
		}
		if bytes[n+others] <= maxBytes && slices.Max(samples)-slices.Min(samples) > 1 {
			t.Fatalf("uneven counts: %v", samples)
		}
		if int64(n) <= maxCount && slices.Max(sizes)-slices.Min(sizes) > 3*largest {
			t.Fatalf("uneven sizes, of samples up to %d: %v", largest, sizes)
		}
	}
}
