package cache

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"time"

	"shardfs/cache/internal/source"
)

// shards holds the sources: first the files, and then the decoded content of
// each compressed shard. Its lane is of those that members are read from.
type shards struct {
	*lane
	locations []Location
	sources   []source.Source
	far       []bool // a read of it crosses a network
	counters  source.Counters
	opened    []source.File // each file, or each of its parts
}

// stretch returns the part of a source that must be read from its start to get
// to an offset, and that is then best read to its end.
func (s *shards) stretch(shard int, off int64) (Span, error) {
	if d, ok := s.sources[shard].(*decoded); ok {
		return d.stretch(off)
	}
	if s.sources[shard].Seeks() {
		return Span{off, off}, nil
	}
	return Span{0, s.sources[shard].Size()}, nil
}

// checkOpened fails for a file that was missing or unreadable.
func (s *shards) checkOpened(shard int) error {
	if s.sources[shard] == source.Missing() {
		return fmt.Errorf("shard %s could not be opened: %w", s.locations[shard], fs.ErrNotExist)
	}
	return nil
}

// file returns a shard that is on a mounted filesystem, or nil.
func (s *shards) file(shard int) source.Local {
	f, _ := s.sources[shard].(source.File)
	return f.Local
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

// cut yields the parts of a piece between multiples of unit.
func (p piece) cut(unit int64) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for off := p.off; off < p.end(); {
			next := min(off-off%unit+unit, p.end())
			if !yield(piece{p.shard, off, next - off}) {
				return
			}
			off = next
		}
	}
}

// pieceSize is the most that is warmed in one go.
const pieceSize = 2 << 20

// around returns the stretch between multiples of unit that holds an offset.
func (s *shards) around(shard int, off, unit int64) piece {
	off -= off % unit
	return piece{shard, off, min(unit, s.sources[shard].Size()-off)}
}
