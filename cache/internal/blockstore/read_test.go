package blockstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"shardfs/cache/internal/backend/mem"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

func TestReadersOfOneBlockShareOneFetch(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		var readers sync.WaitGroup
		for i := range 50 {
			readers.Go(func() { f.read(f.request(i%5, sequential)) })
		}
		readers.Wait()
		f.read(f.request(0, sequential))
		f.wantFetched(1, blockSize)
		if f.meter.Reads(meter.Source) != 50 || f.meter.Reads(meter.Memory) != 1 {
			t.Errorf("%d reads waited, and %d did not", f.meter.Reads(meter.Source), f.meter.Reads(meter.Memory))
		}
	})
}

func TestAShuffleThatDoesNotFitFetchesEachSampleExactlyAndOnce(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		for _, i := range []int{20, 21} {
			r := f.request(i, shuffled)
			r.Sample = extent.Extent{Off: 20 * memberSize, Size: 2 * memberSize}
			f.read(r)
		}
		f.wantFetched(1, 2*memberSize)
	})
}

func TestAfterAFillEveryReadIsCached(t *testing.T) {
	for name, c := range map[string]setup{"memory": {memory: 32 << 20}, "disk": {disk: 64 << 20}} {
		t.Run(name, func(t *testing.T) {
			c.run(t, func(t *testing.T, f *fixture) {
				f.fillAll()
				f.fillAll()
				for i := range members {
					f.read(f.request(i, shuffled))
				}
				f.wantFetched(7, contentSize)
				if usage := f.Usage(); f.Room() < contentSize || usage.Memory+usage.Disk < contentSize {
					t.Errorf("room %d, usage %+v", f.Room(), usage)
				}
			})
		})
	}
}

func TestAFillThatDoesNotFitKeepsTheEnd(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.fillAll()
		p := make([]byte, 10)
		if f.backend.Bytes() > f.Room() || f.ReadCached(0, p, 0) != 0 || f.ReadCached(0, p, contentSize-10) != 10 {
			t.Errorf("fetched %d bytes for a room of %d", f.backend.Bytes(), f.Room())
		}
	})
}

func TestReadAheadFetchesOnlyWhatIsMissing(t *testing.T) {
	setup{memory: 8 << 20}.run(t, func(t *testing.T, f *fixture) {
		f.read(f.request(11, sequential)) // in the third block
		f.ReadAhead(extent.Extent{Size: extent.ChunkSize})
		f.wantFetched(3, extent.ChunkSize)
	})
}

func TestAScheduledRangeIsOneRequestThatItsReadsWaitFor(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.SetScheduled(true)
		r := extent.Coalesce([]extent.Extent{f.member(3), f.member(4), f.member(5)})[0]
		room := f.ScheduleRoom()
		fetch := f.PrepareFetch(r)
		var reader sync.WaitGroup
		reader.Go(func() { f.read(f.request(4, planned)) })
		f.wantFetched(0, 0)
		fetch()
		reader.Wait()
		f.wantFetched(1, 3*memberSize)

		all := extent.Coalesced{Extent: extent.Extent{Size: room}}
		if f.HasRoomFor(all) {
			t.Error("unread samples take no room")
		}
		f.Abandon(r)
		if !f.HasRoomFor(all) {
			t.Error("abandoned samples keep their room")
		}
	})
}

func TestAgainBypassesAndDropsWhatIsCached(t *testing.T) {
	setup{disk: 64 << 20}.run(t, func(t *testing.T, f *fixture) {
		r := f.request(0, sequential)
		f.read(r)
		synctest.Wait()
		r.Again = true
		f.read(r)
		f.wantFetched(2, blockSize+memberSize)
		if f.ReadCached(0, make([]byte, 1), 0) != 0 {
			t.Error("the suspect block is still cached")
		}
	})
}

func TestAReplacedFileGivesItsCachedBytesOrAnError(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.read(f.request(0, sequential))
		f.backend.Put("shard", make([]byte, contentSize))
		f.read(f.request(1, sequential))
		if err := f.try(t.Context(), f.request(100, sequential)); !errors.Is(err, source.ErrChanged) {
			t.Errorf("got %v", err)
		}
		retry, err := f.Fill(f.space.Chunk(0, contentSize-1))
		if retry || !errors.Is(err, source.ErrChanged) || !strings.HasPrefix(err.Error(), "shard shard: ") {
			t.Errorf("a fill got %v, %v", retry, err)
		}
	})
}

func TestOneZstdFrameIsDecodedOnceIfTheDiskHasRoom(t *testing.T) {
	setup{frameSize: contentSize, disk: 64 << 20}.run(t, func(t *testing.T, f *fixture) {
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(members) {
			f.read(f.request(i, shuffled))
		}
		if f.backend.Bytes() != int64(len(f.stored)) || f.logged.Len() > 0 {
			t.Errorf("fetched %d of %d bytes; log: %s", f.backend.Bytes(), len(f.stored), f.logged)
		}
	})
	setup{frameSize: contentSize}.run(t, func(t *testing.T, f *fixture) {
		if !strings.Contains(f.logged.String(), "decoded only from their start") {
			t.Errorf("log: %s", f.logged)
		}
	})
}

func TestAScanIsOneRequestAndLeavesItsBytesCached(t *testing.T) {
	setup{disk: 64 << 20}.run(t, func(t *testing.T, f *fixture) {
		scanner := f.Scan(t.Context(), extent.Extent{Size: contentSize})
		defer scanner.Close()
		if n, err := scanner.SkimAt(make([]byte, 100), 5<<20); n != 100 || err != nil {
			t.Fatalf("skimmed %d bytes: %v", n, err)
		}
		scanned, err := io.ReadAll(io.NewSectionReader(scanner, 0, contentSize+1))
		if err != nil || !bytes.Equal(scanned, content) {
			t.Fatalf("scanned %d bytes: %v", len(scanned), err)
		}
		f.read(f.request(77, shuffled))
		f.wantFetched(2, 100+contentSize)
		scanner.Forget()
		if f.ReadCached(0, make([]byte, 1), 0) != 0 {
			t.Error("the scanned bytes were not forgotten")
		}
	})
}

func TestAScanThatHopsReadsTheRightBytes(t *testing.T) {
	for seed := range uint64(20) {
		setup{disk: int64(seed%2) << 26}.run(t, func(t *testing.T, f *fixture) {
			rng := rand.New(rand.NewPCG(seed, 0))
			scanner := f.Scan(t.Context(), extent.Extent{Size: contentSize})
			defer scanner.Close()
			steps := []int{-512, 512, 3000, 3000, 100_000, minHop + 200_000}
			for off := 0; off < contentSize; off = max(off+steps[rng.IntN(len(steps))], 0) {
				p := make([]byte, 1+rng.IntN(150_000))
				want := content[off:min(off+len(p), contentSize)]
				n, err := scanner.ReadAt(p, int64(off))
				if !bytes.Equal(p[:n], want) || (err != nil) != (n < len(p)) {
					t.Fatalf("seed %d: %d of %d bytes at %d: %v", seed, n, len(p), off, err)
				}
			}
		})
	}
}

// Reads, read-ahead, fills and schedules run at once, against a store that fails often.
func TestEveryReadIsRightUnderFaults(t *testing.T) {
	for seed, c := range []setup{
		{},
		{disk: 6 << 20},
		{memory: 32 << 20},
		{options: mem.Options{NoRanges: true}, disk: 64 << 20},
		{frameSize: 1 << 20},
		{frameSize: 3 << 20, disk: 8 << 20},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			c.run(t, func(t *testing.T, f *fixture) {
				faults := rand.New(rand.NewPCG(uint64(seed), 0))
				f.backend.Intercept(func(mem.Request) mem.Fault {
					kinds := []mem.Fault{{Err: mem.ErrUnavailable}, {Stall: true}, {Err: mem.ErrReset, After: 70_000}, {Stall: true, After: 9_000}}
					return slices.Concat(kinds, make([]mem.Fault, 12))[faults.IntN(16)]
				})
				var users sync.WaitGroup
				for user := range uint64(6) {
					users.Go(func() { f.useAtRandom(rand.New(rand.NewPCG(uint64(seed), user+1)), max(c.memory, 4<<20)) })
				}
				users.Wait()
			})
		})
	}
}

func (f *fixture) useAtRandom(rng *rand.Rand, memoryLimit int64) {
	for range 30 {
		i := rng.IntN(members - 1)
		r := f.request(i, []policy.Advice{sequential, shuffled, {}}[rng.IntN(3)])
		switch rng.IntN(8) {
		case 0:
			f.ReadAhead(f.space.Chunk(f.source, r.Off))
		case 1:
			_, err := f.Fill(f.space.Chunk(f.source, r.Off))
			f.check(err)
		case 2:
			if fetch := f.PrepareFetch(extent.Coalesce([]extent.Extent{r.Extent, f.member(i + 1)})[0]); fetch != nil {
				fetch()
			}
		case 3:
			r.Again = true
		case 4:
			r.Size = 1 + rng.Int64N(memberSize)
		}
		f.read(r)
		if used := f.Usage().Memory; used > memoryLimit {
			f.t.Errorf("%d bytes are in memory", used)
		}
	}
}

func TestAScheduledSampleLargerThanStagingGoesToDiskWhole(t *testing.T) {
	setup{disk: 64 << 20}.run(t, func(t *testing.T, f *fixture) {
		f.PrepareFetch(extent.Coalesce([]extent.Extent{{Size: 8 << 20}})[0])()
		f.wantFetched(4, 8<<20)
	})
}
