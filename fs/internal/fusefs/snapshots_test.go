package fusefs

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// emptyTree is the tree of one shard without members.
func emptyTree(t *testing.T, stats func() []byte) *view.Tree {
	t.Helper()
	shards := []index.Shard{{Name: "0.tar", Stem: "0", Size: 1024}}
	x, err := index.Open(t.Context(), index.Config{Shards: shards, Log: slog.New(slog.DiscardHandler), Open: func(context.Context, int) (index.Reader, error) {
		return struct {
			io.ReaderAt
			io.Closer
		}{bytes.NewReader(make([]byte, 1024)), io.NopCloser(nil)}, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(x.Close)
	tree, err := view.New(view.Config{Index: x, Shards: shards, Splits: []string{"train"}, Stats: stats})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestEachLookupOfALiveFileKeepsItsContentUntilItIsForgotten(t *testing.T) {
	var stats string
	tree := emptyTree(t, func() []byte { return []byte(stats) })
	a := &adapter{Config: Config{Tree: tree}, given: newGiven(), snapshots: snapshots{tree: tree}}
	contents := map[uint64]string{}
	for _, stats = range []string{"first", "the second", "third"} {
		var out fuse.EntryOut
		err := a.lookup(&fuse.InHeader{NodeId: uint64(view.Root)}, "stats.json", &out, nil)
		if err != nil || out.EntryValid != 0 || out.Size != uint64(len(stats)) || contents[out.NodeId] != "" {
			t.Fatalf("%q: got %v, %+v", stats, err, out)
		}
		contents[out.NodeId] = stats
	}
	for id, want := range contents {
		buf := make([]byte, 100)
		if n, err := a.read(id, buf, 2, nil); string(buf[:n]) != want[2:] {
			t.Errorf("got %q, %v, want %q", buf[:n], err, want[2:])
		}
		if n, err := a.read(id, buf, 50, nil); n != 0 || err != nil {
			t.Errorf("past the end: got %d bytes, %v", n, err)
		}
		a.Forget(id, 1)
	}
	if n := len(a.snapshots.held); n > 0 {
		t.Errorf("%d snapshots are still held", n)
	}
}
