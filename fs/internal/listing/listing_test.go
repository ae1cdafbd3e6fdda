package listing

import (
	"fmt"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A numberedTree's directory n has n entries, each named by its node.
type numberedTree struct{}

func (numberedTree) List(dir index.Node, _ uint64, yield func(string, view.Attr, uint64) bool) error {
	for n := index.Node(0); n < dir && yield(fmt.Sprint(n), view.Attr{Attr: index.Attr{Node: n}}, 0); {
		n++
	}
	return nil
}

func TestAListingHoldsOneDirectoryAfterAnother(t *testing.T) {
	l := New(t.TempDir())
	defer l.Close()
	for _, size := range []index.Node{3, 300_000, 0, 5} { // the second outgrows the heap
		fixture.Check(t, l.Read(numberedTree{}, size))
		fixture.Equal(t, len(l.Entries), size)
		for i, e := range l.Entries {
			if l.Name(e) != fmt.Sprint(i) || e.Node != index.Node(i) {
				t.Fatalf("entry %d is %q", i, l.Name(e))
			}
		}
	}
}
