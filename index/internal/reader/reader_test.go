package reader_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"shardfs/index/internal/reader"
	"shardfs/index/internal/repair"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/tree"
)

func newReader(t *testing.T, data []byte) *reader.Reader {
	server := shardtest.Serve(data)
	cfg := server.Config()
	return reader.New(repair.New(shardtest.Build(t, cfg), false, nil, cfg.Log), server.Set(true).Shards)
}

func fetchFrom(data []byte) reader.ReadFunc {
	return func(_ tree.Extent, p []byte, off int64) error {
		_, err := bytes.NewReader(data).ReadAt(p, off)
		return err
	}
}

func TestAnyRangeOfAnyKindOfMember(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	large := strings.Repeat("0123456", 30_000)
	archive := shardtest.Tar("a.x="+large, "b.x%", "c.x=>a.x", "d.x=")
	for _, test := range []struct {
		shard []byte
		node  tree.Node
		want  string
	}{
		{archive, tree.MemberNode(0, 0), large},
		{archive, tree.MemberNode(0, 1), shardtest.Sparse},
		{archive, tree.MemberNode(0, 2), large},
		{archive, tree.MemberNode(0, 3), ""},
		{archive, tree.ShardFile(0), string(archive)},
		{shardtest.Records(2), tree.MemberNode(0, 2), "picture 1"},
		{shardtest.Records(2), tree.MemberNode(0, 3), "{\"y\": [1]}\n"},
	} {
		r := newReader(t, test.shard)
		for range 100 {
			off := random.IntN(len(test.want) + 1)
			p := bytes.Repeat([]byte("?"), random.IntN(len(test.want)+2))
			n, err := r.Read(test.node, p, int64(off), fetchFrom(test.shard))
			if err != nil || string(p[:n]) != test.want[off:min(off+len(p), len(test.want))] {
				t.Fatalf("node %#x, %d bytes at %d: got %.20q, %v", test.node, len(p), off, p[:n], err)
			}
		}
	}
}

func TestAReadChecksAllThatTheIndexReliedOn(t *testing.T) {
	data := shardtest.Tar("a.cls=1", "a.jpg", "b.jpg", "b.cls=2", "c.jpg=>a.jpg")
	r := newReader(t, data)
	for what, test := range map[string]struct {
		member uint64
		block  int
	}{
		"its header": {1, 2}, "its data": {1, 3}, "a label before it": {1, 1}, "a label after it": {2, 7},
		"a link's header": {4, 8}, "a remote shard's end marker": {4, 9},
	} {
		_, err := r.Read(tree.MemberNode(0, test.member), make([]byte, 9), 0, fetchFrom(shardtest.Flip(data, test.block*512)))
		if !strings.Contains(fmt.Sprint(err), "does not match its checksum") {
			t.Errorf("a change of %s gives %v", what, err)
		}
	}
}

func TestAGarbledTransferIsFetchedAgainAndAFailedOneIsReported(t *testing.T) {
	data := shardtest.Tar("a.x")
	r := newReader(t, data)
	p := make([]byte, 3)
	_, err := r.Read(tree.MemberNode(0, 0), p, 0, func(e tree.Extent, p []byte, off int64) error {
		if e.Again {
			return fetchFrom(data)(e, p, off)
		}
		return fetchFrom(shardtest.Flip(data, 512))(e, p, off)
	})
	if err != nil || string(p) != "a.x" {
		t.Errorf("got %q, %v", p, err)
	}
	_, err = r.Read(tree.MemberNode(0, 0), p, 0, fetchFrom(nil))
	if fmt.Sprint(err) != `shard /data/0.tar, member "a.x" at byte 512: EOF` {
		t.Errorf("got %v", err)
	}
}
