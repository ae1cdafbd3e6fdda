package cache

import (
	"iter"
	"sort"
	"sync/atomic"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// shards lays the shards end to end, each from a block boundary, which gives
// the positions that the policy works with. It counts the reads of them.
type shards struct {
	files []*source.File
	pool  *source.Pool
	bases []int64 // one more than files

	bytes, requests atomic.Int64
}

func newShards(files []*source.File, pool *source.Pool) *shards {
	s := &shards{files: files, pool: pool, bases: make([]int64, len(files)+1)}
	for i, f := range files {
		s.bases[i+1] = s.bases[i] + (f.Size()+blockSize-1)/blockSize*blockSize
	}
	return s
}

func (s *shards) size() int64 { return s.bases[len(s.files)] }

func (s *shards) read(shard int, p []byte, off int64, anyVersion bool) error {
	s.requests.Add(1)
	s.bytes.Add(int64(len(p)))
	return s.files[shard].Read(p, off, anyVersion)
}

// A piece is a stretch of one shard.
type piece struct {
	shard     int
	off, size int64
}

// pieceSize is the most that is warmed in one go.
const pieceSize = 2 << 20

// pieces cuts a range of positions at the ends of shards and at multiples of
// pieceSize within them.
func (s *shards) pieces(r policy.Range) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		shard := sort.Search(len(s.files), func(i int) bool { return s.bases[i+1] > r.Start })
		for ; shard < len(s.files) && s.bases[shard] < r.End; shard++ {
			end := min(r.End-s.bases[shard], s.files[shard].Size())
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
