package view

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/order/plan"
	"shardfs/index"
)

type noTracker struct{}

func (noTracker) Watch(order.Order)   {}
func (noTracker) Unwatch(order.Order) {}

type testTree struct {
	*Tree
	t *testing.T
}

func twoShards(t *testing.T) *fixture.Memory {
	return fixture.InMemory(t, fixture.Labelled(0, 2), fixture.Tar("dir/odd\tname.jpg=odd", "dir/odd\tname.cls=1", "README"))
}

func newTree(t *testing.T, shards *fixture.Memory, cfg Config) testTree {
	cfg.Index, cfg.Shards, cfg.Cache = shards.Index, shards.Shards, shards
	cfg.Splits = []string{"train", "validation"}
	cfg.Classes = true
	cfg.Stats = func() []byte { return []byte("now") }
	cfg.Epochs = epochs.New(epochs.Config{
		Index: shards.Index, Tracker: noTracker{}, Sets: []epochs.Set{{Labelled: true}}, Window: 1 << 20, Tail: plan.Pad,
	})
	tree, err := New(cfg)
	fixture.Check(t, err)
	return testTree{tree, t}
}

// find returns the zero Attr if there is no such path.
func (t testTree) find(path string) Attr {
	a := Attr{Attr: index.Attr{Node: Root}}
	for name := range strings.SplitSeq(path, "/") {
		var err error
		a, err = t.Lookup(a.Node, name)
		fixture.Check(t.t, err)
		if a.Node == 0 {
			break
		}
	}
	return a
}

func (t testTree) names(dir index.Node) (names []string) {
	fixture.Check(t.t, t.List(dir, 0, func(name string, _ Attr, _ uint64) bool {
		names = append(names, name)
		return true
	}))
	return names
}

func (t testTree) content(path string) string {
	a := t.find(path)
	p := make([]byte, a.Size+10)
	n, err := t.NewReader(nil).Read(t.t.Context(), a.Node, p, 0, nil)
	fixture.Check(t.t, err)
	fixture.Equal(t.t, n, a.Size)
	return string(p[:n])
}

func TestAMemberIsOneNodeInEveryView(t *testing.T) {
	tree := newTree(t, twoShards(t), Config{})
	fixture.Equal(t, tree.names(Root), "[sizes.json stats.json samples files by-shard classes shards epochs]")
	member := tree.find("files/000001.jpg")
	fixture.Equal(t, member.Links, 4)
	for _, path := range []string{"by-shard/0/000001.jpg", "classes/1/000001.jpg"} {
		fixture.Equal(t, tree.find(path), member)
		fixture.Equal(t, tree.content(path), "000001.jpg")
	}
	fixture.Equal(t, tree.find("files/README").Links, 2)
}

func TestEveryDirectoryKnowsItsPath(t *testing.T) {
	tree := newTree(t, twoShards(t), Config{})
	for _, want := range []string{"files", "files/dir", "by-shard/1/dir", "samples/0", "epochs/1/2"} {
		got, err := tree.Path(tree.find(want).Node)
		fixture.Check(t, err)
		fixture.Equal(t, got, "/"+want)
	}
}

func TestOneViewCanStandAtTheRoot(t *testing.T) {
	shards := twoShards(t)
	tree := newTree(t, shards, Config{Only: Classes})
	fixture.Equal(t, tree.names(Root), "[0 1]")
	fixture.Equal(t, tree.find("0/000000.jpg").Links, 1)
	_, err := New(Config{Index: shards.Index, Shards: shards.Shards, Splits: []string{"train", "train"}, Only: "sizes.json"})
	fixture.Mentions(t, err, "there is no view")
}

func TestTheSidecarsKeepSplitsApart(t *testing.T) {
	tree := newTree(t, twoShards(t), Config{})
	for _, name := range []string{"sizes.json", "_info.json", "shardindex.json", "shardindex-validation.json"} {
		fixture.Equal(t, json.Valid([]byte(tree.content("shards/"+name))), true)
	}
	fixture.Equal(t, tree.content("shards/__len__"), "2\n")
	fixture.Mentions(t, tree.content("sizes.json"), `"0.tar": 2`, `"1.tar": 1`)
	live, stats := tree.Live()
	fixture.Equal(t, []any{live.Live, string(stats)}, "[true now]")
}

func TestEveryLineOfAPlanIsThePathOfASample(t *testing.T) {
	tree := newTree(t, twoShards(t), Config{})
	text := tree.content("epochs/7/0/0-of-1.txt")
	fixture.Mentions(t, text, "by-shard/.numbered/1-")
	var contents []string
	for path := range strings.Lines(text) {
		contents = append(contents, tree.content(strings.TrimSpace(path)))
	}
	fixture.Mentions(t, contents, "000000.jpg", "000001.jpg", "odd")
	for _, path := range []string{"epochs/x", "epochs/1/-1", "epochs/1/1/1-of-1.txt", "by-shard/.numbered/9-9", "by-shard/none"} {
		fixture.Equal(t, tree.find(path).Node, 0)
	}
}

func TestAPlanOutlivesItsServerUntilItIsForgotten(t *testing.T) {
	file, err := keep.NewFile("test")
	fixture.Check(t, err)
	defer file.Close()
	shards := twoShards(t)
	start := func() testTree {
		kept, err := keep.Open(file)
		fixture.Check(t, err)
		return newTree(t, shards, Config{Kept: kept})
	}
	first := start()
	first.find("epochs/1/2/0-of-2.idx")
	want := first.find("epochs/1/2/0-of-2.idx")
	second := start()
	second.Forget(want.Node, 1)
	got, err := second.Stat(want.Node)
	fixture.Equal(t, []any{got, err}, []any{want, nil})
	second.Forget(want.Node, 1)
	_, err = start().Stat(want.Node)
	fixture.Equal(t, err, errForgotten)
}

func TestAReadReachesTheCacheWithItsContext(t *testing.T) {
	shards := twoShards(t)
	started := 0
	tree := newTree(t, shards, Config{OnRead: func(int, index.Node) { started++ }})
	member := tree.find("files/000000.jpg").Node
	var last cache.Request
	shards.OnRead = func(ctx context.Context, r cache.Request) error {
		last = r
		return ctx.Err()
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	r := tree.NewReader(nil)
	p := make([]byte, 4)

	_, err := r.TryRead(ended, member, p, 0)
	fixture.Equal(t, []any{errors.Is(err, context.Canceled), last.Optional, started}, "[true true 1]")
	_, err = r.Read(t.Context(), member, p, 0, &cache.Deferred{})
	fixture.Equal(t, []any{err, last.Optional, last.Resumes != nil, started}, "[<nil> false true 1]")
	_, err = r.ReadCached(member, p, 6)
	fixture.Equal(t, []any{err, string(p), started}, "[<nil> .jpg 1]")
}
