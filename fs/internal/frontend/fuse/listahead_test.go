package fuse

import (
	"math/rand/v2"
	"testing"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A countingTree has 500 entries in each directory. An entry's size is its number, and its node its directory's.
type countingTree struct{}

func (countingTree) List(dir index.Node, cursor uint64, yield listFunc) error {
	for cursor < 500 && yield("", view.Attr{Attr: index.Attr{Node: dir, Size: int64(cursor)}}, cursor+1) {
		cursor++
	}
	return nil
}

func TestListingAheadChangesNoListing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	l := &listAhead{tree: countingTree{}}
	cursors := make([]uint64, 40) // two readers in each of 20 directories
	for range 20_000 {
		reader := rng.IntN(len(cursors))
		dir, from, room := index.Node(reader/2), cursors[reader], rng.Uint64N(30)
		_ = l.list(dir, from, true, func(_ string, a view.Attr, next uint64) bool {
			if a.Node != dir || a.Size != int64(cursors[reader]) {
				t.Fatalf("entry %d of directory %d came in place of %d of %d", a.Size, a.Node, cursors[reader], dir)
			}
			if next > from+room {
				return false
			}
			cursors[reader] = next
			return true
		})
		if cursors[reader] != min(from+room, 500) {
			t.Fatalf("a listing from %d with room for %d ended at %d", from, room, cursors[reader])
		}
		cursors[reader] %= 500
		if rng.IntN(4) > 0 {
			l.prepare()
		}
	}
}
