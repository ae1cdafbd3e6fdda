package disk

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"
)

// Reads are compared with a model of which pages are there, among random writes,
// removals and flipped bits.
func TestReadsGiveWhatWasWrittenOrNothing(t *testing.T) {
	for seed := range uint64(5) {
		rng := rand.New(rand.NewPCG(seed, 0))
		data := make([]byte, segmentSize+rng.IntN(100_000)+1)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
		size := int64(len(data))
		tier, err := Open(Config{Dir: t.TempDir(), Shards: []Shard{{ID: "a", Size: size}}, Bound: 1 << 30, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		good := map[int64]bool{}
		for range 1500 {
			off := size - 1 - rng.Int64N(300_000)
			s := tier.segment(0, off)
			end, page := min(off+1+rng.Int64N(40_000), s.start+s.size), off/pageSize
			switch rng.IntN(6) {
			case 0, 1:
				if !tier.Write(0, page*pageSize, data[page*pageSize:min(pages(end)*pageSize, size)]) {
					t.Fatal("a write was refused")
				}
				for ; page < pages(end); page++ {
					good[page] = true
				}
			case 2:
				tier.Forget(0, off, 1)
				good[page] = false
			case 3:
				if f, err := os.OpenFile(s.path, os.O_WRONLY, 0); err == nil {
					_, _ = f.WriteAt([]byte{data[off] ^ 1}, off-s.start)
					f.Close()
					good[page] = false
				}
			default:
				for page < pages(end) && good[page] {
					page++
				}
				p := make([]byte, end-off)
				if n := tier.Read(0, p, off); !bytes.Equal(p[:n], data[off:max(off, min(end, page*pageSize))]) {
					t.Fatalf("seed %d: %d of the bytes from %d to %d; page %d is the first to be absent", seed, n, off, end, page)
				}
				// The checked read has made a damaged page absent.
				if n := tier.ReadUnchecked(0, p, off); !bytes.Equal(p[:n], data[off:max(off, min(end, page*pageSize))]) {
					t.Fatalf("seed %d: %d of the unchecked bytes from %d to %d", seed, n, off, end)
				}
			}
		}
		tier.Close()
	}
}
