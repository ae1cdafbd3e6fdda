package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// shards lays the shards end to end, each from a block boundary, which gives
// the positions that the policy works with.
type shards struct {
	locations []Location
	sources   []source.Source
	far       []bool  // a read of it crosses a network
	bases     []int64 // one more than sources
	bytes     int64   // in all shards
	counters  source.Counters
}

// openAtOnce hides the round trip that opening a remote shard takes.
const openAtOnce = 64

func openShards(ctx context.Context, client *source.Client, locations []Location) (*shards, error) {
	n := len(locations)
	s := &shards{locations: locations, sources: make([]source.Source, n), far: make([]bool, n), bases: make([]int64, n+1)}
	errs := make([]error, n)
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(openAtOnce)
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error {
			s.sources[i], errs[i] = client.Open(inner, locations[i], &s.counters)
			return errs[i]
		})
	}
	_ = group.Wait() // errors are taken in shard order below
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i, err := range errs {
		if err != nil && !errors.Is(err, context.Canceled) {
			return nil, fmt.Errorf("shard %s: %w", locations[i], err)
		}
	}
	for i, l := range locations {
		s.bases[i+1] = s.bases[i] + (s.sources[i].Size()+blockSize-1)/blockSize*blockSize
		s.bytes += s.sources[i].Size()
		if i > 0 && l.Dir() == locations[i-1].Dir() {
			s.far[i] = s.far[i-1]
		} else {
			s.far[i] = !l.IsLocal() || source.OnNetwork(l.Path())
		}
	}
	return s, nil
}

func (s *shards) size() int64 { return s.bases[len(s.sources)] }

// file returns a shard that is on a mounted filesystem, or nil.
func (s *shards) file(shard int) *source.File {
	f, _ := s.sources[shard].(*source.File)
	return f
}

// read fills p from the source with one request.
func (s *shards) read(ctx context.Context, shard int, p []byte, off int64, patience time.Duration) error {
	stream := s.sources[shard].Range(ctx, off, off+int64(len(p)), patience)
	defer stream.Close()
	_, err := io.ReadFull(stream, p)
	return err
}

// Warm and Drop steer the page cache for shards that are all files.
func (s *shards) Warm(shard int, off, n int64) bool { return s.file(shard).Warm(off, n) }
func (s *shards) Drop(shard int, off, n int64)      { s.file(shard).Drop(off, n) }

// A piece is a stretch of one shard.
type piece struct {
	shard     int
	off, size int64
}

func (p piece) end() int64 { return p.off + p.size }

// pieceSize is the most that is warmed in one go.
const pieceSize = 2 << 20

// around returns the stretch between multiples of unit that holds an offset.
func (s *shards) around(shard int, off, unit int64) piece {
	off -= off % unit
	return piece{shard, off, min(unit, s.sources[shard].Size()-off)}
}

// pieces cuts a range of positions at the ends of shards and at multiples of
// pieceSize within them.
func (s *shards) pieces(r policy.Range) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		shard := sort.Search(len(s.sources), func(i int) bool { return s.bases[i+1] > r.Start })
		for ; shard < len(s.sources) && s.bases[shard] < r.End; shard++ {
			end := min(r.End-s.bases[shard], s.sources[shard].Size())
			for off := max(r.Start-s.bases[shard], 0); off < end; {
				next := min(off-off%pieceSize+pieceSize, end)
				if !yield(piece{shard, off, next - off}) {
					return
				}
				off = next
			}
		}
	}
}
