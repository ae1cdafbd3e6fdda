package tree_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/tree"
)

func randomTree(t *testing.T, seed uint64) *tree.Tree {
	r := rand.New(rand.NewPCG(seed, 1))
	server := shardtest.Serve(shardtest.Records(3))
	for range 3 {
		server.Data = append(server.Data, shardtest.Tar(shardtest.RandomMembers(r, r.IntN(80))...))
	}
	cfg := server.Config()
	cfg.KeyDot = seed%2 == 0
	cfg.Labels.Settings = labels.Settings{Source: []string{"cls", "dir", "json:y"}[seed%3], Main: []string{"none"}}
	return tree.New(shardtest.Build(t, cfg))
}

// walk checks that a directory's listing, its lookups and its children's parents agree, and counts the files below it.
func walk(t *testing.T, x *tree.Tree, dir tree.Node) (files int64) {
	seen := map[string]bool{}
	for cursor, more := uint64(0), true; more; {
		more = false
		x.List(dir, cursor, func(name string, a tree.Attr, next uint64) bool {
			if seen[name] || x.Lookup(dir, name) != a || x.Stat(a.Node) != a {
				t.Fatalf("%q repeats, or is listed as %v and looked up as %v", name, a, x.Lookup(dir, name))
			}
			seen[name] = true
			cursor = next
			more = true
			if !a.Mode.IsDir() {
				files++
				return false
			}
			if parent, nameThere := x.Parent(a.Node); parent != dir || nameThere != name {
				t.Fatalf("%q in %#x says that it is %q in %#x", name, dir, nameThere, parent)
			}
			files += walk(t, x, a.Node)
			return false
		})
	}
	if a := x.Lookup(dir, "absent"); a.Node != 0 {
		t.Fatalf("found %v", a)
	}
	return files
}

func TestEveryViewShowsEachOfItsMembersOnce(t *testing.T) {
	for seed := range uint64(60) {
		x := randomTree(t, seed)
		var byShard, inSamples int64
		for shard := range x.Shards {
			byShard += walk(t, x, tree.ShardRoot(shard))
			inSamples += walk(t, x, tree.SamplesRoot(shard))
		}
		wantInSamples, _ := x.InSamples()
		got := []int64{walk(t, x, tree.FilesRoot()), byShard, inSamples, walk(t, x, tree.ClassesRoot())}
		want := []int64{x.Total.Files, x.Total.Files, wantInSamples, x.Total.Samples - int64(x.Classes.Unlabelled)}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: the views have %v files, want %v", seed, got, want)
		}
	}
}

func TestSampleNumbersLeadToSamplesAndBack(t *testing.T) {
	for seed := range uint64(30) {
		x := randomTree(t, seed)
		w := x.NewSampleWalker(tree.WithPath|tree.WithClass|tree.WithExtent|tree.WithMembers, []string{"none"})
		check := func(count int64, walk func(first, end uint64, visit func(*tree.Sample)), number func(tree.Node) (int64, bool)) {
			next := count / 3
			walk(uint64(next), uint64(count), func(sample *tree.Sample) {
				s, row := x.Member(sample.Main)
				if got, _ := number(sample.Main); got != next || string(sample.Path) != s.Path(row) {
					t.Fatalf("seed %d: sample %d is %q, whose number is %d", seed, next, sample.Path, got)
				}
				next++
			})
			if next != count {
				t.Fatalf("seed %d: the walk ends at %d of %d", seed, next, count)
			}
		}
		check(x.Total.Samples, w.WalkAll, x.SampleNumber)
		check(x.Total.Samples-int64(x.Classes.Unlabelled), w.WalkLabelled, x.LabelledNumber)
	}
}

// Nodes are inode numbers, which must be the same in every release.
func TestTheLayoutOfANode(t *testing.T) {
	got := []tree.Node{
		tree.MemberNode(2, 3), tree.ShardRoot(1), tree.SamplesRoot(1), tree.FilesRoot(), tree.ClassesRoot(), tree.ShardFile(1),
	}
	want := []tree.Node{1<<48 | 2<<28 | 3, 2<<48 | 1<<28, 3<<48 | 1<<28, 5 << 48, 6 << 48, 8<<48 | 1<<28}
	if !slices.Equal(got, want) {
		t.Errorf("got %#x", got)
	}
}
