package filelist

import (
	"iter"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

type testCatalog struct {
	*Catalog
	t *testing.T
}

func newCatalog(t *testing.T, members ...string) testCatalog {
	shards := fixture.InMemory(t, fixture.Tar(members...))
	tree, err := view.New(view.Config{Index: shards.Index, Shards: shards.Shards, Splits: []string{"train"}, Cache: shards})
	fixture.Check(t, err)
	c := New(Config{Index: shards.Index, Shards: 1, Tree: tree, Views: []index.Node{index.FilesRoot()}})
	t.Cleanup(c.Close)
	return testCatalog{c, t}
}

func (c testCatalog) nodes(paths []string) (nodes []index.Node) {
	for _, p := range paths {
		nodes = append(nodes, c.lookUp(placement{dir: index.FilesRoot()}, namesOf(p)))
	}
	return nodes
}

func (c testCatalog) paths(l *List) (paths []string) {
	for i := range l.Len() {
		p := "?"
		if l.Member(i) != 0 {
			p, _ = c.cfg.Index.Path(l.Member(i))
		}
		paths = append(paths, p)
	}
	return paths
}

// offers reports whether some reads of a list make that list a candidate, with the right indexes.
func (c testCatalog) offers(list []string, reads []int) bool {
	var read []string
	var indexes []uint32
	for _, i := range reads {
		read = append(read, list[i])
		indexes = append(indexes, uint32(i))
	}
	for candidates, err := range c.Candidates(c.t.Context(), [][]index.Node{c.nodes(read)}) {
		fixture.Check(c.t, err)
		for _, candidate := range candidates {
			l, err := c.Build(c.t.Context(), candidate.ID, candidate.Len)
			fixture.Check(c.t, err)
			isSame := slices.Equal(c.paths(l), list) && slices.Equal(candidate.Reads, indexes)
			l.Release()
			if isSame {
				return true
			}
		}
	}
	return false
}

// randomPaths uses names that sort differently as strings and name by name.
func randomPaths(rng *rand.Rand) (paths []string) {
	dirs := []string{"a", "a-b", "a b", "B", "é"}
	for i := range 80 {
		p := "train"
		if i%4 == 0 {
			p = "val"
		}
		for range 1 + rng.IntN(2) {
			p += "/" + dirs[rng.IntN(len(dirs))]
		}
		paths = append(paths, p+"/"+string(rune('A'+i%50))+"_"+string(rune('a'+i/50))+[]string{".jpg", ".PNG", ".txt"}[rng.IntN(3)])
	}
	return slices.DeleteFunc(paths, func(p string) bool { return strings.ContainsAny(p, `\`) })
}

func TestTheListsOfCommonDatasetsAreCandidates(t *testing.T) {
	byNames := func(a, b string) int { return slices.Compare(namesOf(a), namesOf(b)) }
	asImageFolder := func(a, b string) int {
		if path.Dir(a) == path.Dir(b) {
			return strings.Compare(a, b)
		}
		// It sorts the classes, and within each the paths of the directories that os.walk gives.
		if class := byNames(path.Join(namesOf(a)[:2]...), path.Join(namesOf(b)[:2]...)); class != 0 {
			return class
		}
		return strings.Compare(path.Dir(a), path.Dir(b))
	}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		all := randomPaths(rng)
		c := newCatalog(t, all...)
		choose := func(isWanted func(string) bool, compare func(a, b string) int) []string {
			list := slices.DeleteFunc(slices.Clone(all), func(p string) bool { return !isWanted(p) })
			slices.SortStableFunc(list, compare)
			return list
		}
		isTrainingImage := func(p string) bool { return strings.HasPrefix(p, "train/") && index.IsImage(p) }
		isText := func(p string) bool { return strings.HasSuffix(p, ".txt") }
		for name, list := range map[string][]string{
			"ImageFolder":    choose(isTrainingImage, asImageFolder),
			"sorted strings": choose(isText, strings.Compare),
			"sorted pathlib": choose(isTrainingImage, byNames),
			"stored":         all,
		} {
			if !c.offers(list, rng.Perm(len(list))) {
				t.Errorf("seed %d: %s is no candidate", seed, name)
			}
		}
	}
}

func column(cells string) iter.Seq[string] { return strings.FieldsSeq(cells) }

func TestAGivenListMayStartFromAnyDirectory(t *testing.T) {
	for cells, want := range map[string]string{
		"data/train/b/2.jpg data/train/a/1.jpg":                       "[data/train/b/2.jpg data/train/a/1.jpg]",
		"path files/data/train/b/2.jpg ./files/data/val/a/1.jpg":      "[data/train/b/2.jpg data/val/a/1.jpg]",
		"b/2.jpg a/1.jpg total:2":                                     "[data/train/b/2.jpg data/train/a/1.jpg]",
		"/mnt/x/files/data/val/a/1.jpg /mnt/x/files/data/top.jpg":     "[data/val/a/1.jpg data/top.jpg]",
		"/old/disk/train/b/2.jpg /old/disk/val/a/1.jpg":               "[data/train/b/2.jpg data/val/a/1.jpg]",
		"data/top.jpg data/val/a/1.jpg /mnt/files/data/train/a/1.jpg": "[data/top.jpg data/val/a/1.jpg data/train/a/1.jpg]",
		"a/1.jpg":                 "[data/train/a/1.jpg] [data/val/a/1.jpg]",
		"b/2.jpg b/9.jpg a/1.jpg": "[data/train/b/2.jpg ? data/train/a/1.jpg] [data/train/b/2.jpg data/train/a/1.jpg]",
	} {
		c := newCatalog(t, "data/top.jpg", "data/train/a/1.jpg", "data/train/b/2.jpg", "data/val/a/1.jpg")
		_, err := c.Add(t.Context(), "list", []iter.Seq[string]{column("score 0.5 0.25"), column(cells)})
		fixture.Check(t, err)
		var got []string
		for _, l := range c.given {
			got = append(got, "["+strings.Join(c.paths(l), " ")+"]")
		}
		fixture.Equal(t, strings.Join(got, " "), want)
	}
}

func TestWhatIsOddAboutAGivenListIsReported(t *testing.T) {
	c := newCatalog(t, "1.jpg", "2.jpg")
	report, err := c.Add(t.Context(), "list", []iter.Seq[string]{column("v1.2 file 1.jpg 3.png file 2.jpg 1.jpg")})
	fixture.Check(t, err)
	fixture.Equal(t, report, Report{Files: 4, Missing: 1, Repeated: 1, FirstMissing: "3.png"})
	_, err = c.Add(t.Context(), "list", []iter.Seq[string]{column("4.jpg")})
	fixture.Mentions(t, err, "name no files")
}

func TestTheMembersOfOneSampleAreOneRead(t *testing.T) {
	all := strings.Fields("1.jpg 1.txt 2.jpg 2.txt 3.jpg 3.txt 4.jpg 4.txt")
	c := newCatalog(t, all...)
	for candidates := range c.Candidates(t.Context(), [][]index.Node{c.nodes(all)}) {
		for _, candidate := range candidates {
			fixture.Equal(t, len(candidate.Reads), 4)
		}
	}
	l, err := c.Build(t.Context(), ID{Arrangement: Stored}, 8)
	fixture.Check(t, err)
	defer l.Release()
	fixture.Equal(t, l.Indexes(c.nodes(all)), "[0 2 4 6]")
}
