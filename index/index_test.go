package index_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"shardfs/index"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is shards in memory and a cache directory.
type world struct {
	t      *testing.T
	cfg    index.Config
	data   map[string][]byte
	log    bytes.Buffer
	mu     sync.Mutex
	opened []string
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, data: map[string][]byte{}}
	w.cfg = index.Config{CacheDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&w.log, nil))}
	return w
}

// put stores a shard of files that hold their own names.
func (w *world) put(stem string, names ...string) {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range names {
		w.check(archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(name))}))
		_, err := archive.Write([]byte(name))
		w.check(err)
	}
	w.check(archive.Close())
	w.data[stem] = out.Bytes()
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

type reader struct{ *bytes.Reader }

func (reader) Close() error { return nil }

func (w *world) config(stems ...string) index.Config {
	cfg := w.cfg
	for _, stem := range stems {
		cfg.Shards = append(cfg.Shards, index.Shard{
			Name: stem + ".tar", Stem: stem, Location: "/data/" + stem + ".tar",
			Size: int64(len(w.data[stem])), Version: string(w.data[stem]),
		})
	}
	cfg.Open = func(_ context.Context, i int) (index.Reader, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.opened = append(w.opened, stems[i])
		return reader{bytes.NewReader(w.data[stems[i]])}, nil
	}
	return cfg
}

// show opens the index and returns all that its trees hold, and which shards it opened.
func (w *world) show(stems ...string) (tree, opened string) {
	w.t.Helper()
	w.opened = nil
	x, err := index.Open(w.t.Context(), w.config(stems...))
	w.check(err)
	defer x.Close()
	var lines []string
	var visit func(dir index.Node, path string)
	visit = func(dir index.Node, path string) {
		var entries []index.Entry
		w.check(x.List(dir, 0, func(e index.Entry) bool { entries = append(entries, e); return true }))
		for _, e := range entries {
			if found, err := x.Lookup(dir, e.Name); err != nil || found != e.Attr {
				w.t.Fatalf("%s%s is listed as %v and looked up as %v, %v", path, e.Name, e.Attr, found, err)
			}
			if e.Mode.IsDir() {
				visit(e.Node, path+e.Name+"/")
				continue
			}
			data := make([]byte, e.Size)
			_, err := x.Read(e.Node, data, 0, func(member index.Extent, p []byte, off int64) error {
				copy(p, w.data[stems[member.Shard]][off:])
				return nil
			})
			w.check(err)
			lines = append(lines, path+e.Name+"="+string(data))
		}
	}
	visit(index.FilesRoot(), "")
	slices.Sort(w.opened)
	return strings.Join(lines, " "), strings.Join(w.opened, " ")
}

func (w *world) want(stems, wantTree, wantOpened string) {
	w.t.Helper()
	if tree, opened := w.show(strings.Fields(stems)...); tree != wantTree || opened != wantOpened {
		w.t.Errorf("index of %s: got %q from opening %q, want %q from opening %q", stems, tree, opened, wantTree, wantOpened)
	}
}

func (w *world) cached() []string {
	paths, err := filepath.Glob(filepath.Join(w.cfg.CacheDir, "*"))
	w.check(err)
	return paths
}

func TestOnlyNewAndChangedShardsAreScanned(t *testing.T) {
	w := newWorld(t)
	w.put("a", "1.x")
	w.put("b", "1.x")
	w.put("c", "3.x")
	w.want("a b", "1.x=1.x 1~b.x=1.x", "a b")
	w.want("a b", "1.x=1.x 1~b.x=1.x", "")
	w.want("b", "1.x=1.x", "")
	w.want("a b c", "1.x=1.x 1~b.x=1.x 3.x=3.x", "c")
	w.put("a", "2.x")
	w.want("a b c", "2.x=2.x 1.x=1.x 3.x=3.x", "a")
}

func TestNoDamagedByteOfACachedIndexShows(t *testing.T) {
	w := newWorld(t)
	w.put("a", "d/1.x", "d/1.y", "README")
	w.put("b", "d/1.x", "e/2.x")
	want, _ := w.show("a", "b")
	path := w.cached()[0]
	sound, err := os.ReadFile(path)
	w.check(err)
	for at := range sound {
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1 << (at % 8)
		w.check(os.WriteFile(path, damaged, 0o600))
		if got, _ := w.show("a", "b"); got != want {
			t.Fatalf("with byte %d damaged: got %q, want %q", at, got, want)
		}
	}
}

func TestAReadThatMeetsDamagedChecksumsIsWhole(t *testing.T) {
	w := newWorld(t)
	content := make([]byte, 100_000)
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for i := range 150 {
		content[len(content)-1] = byte(i + 1)
		w.check(archive.WriteHeader(&tar.Header{Name: fmt.Sprint(i, ".x"), Size: int64(len(content))}))
		_, err := archive.Write(content)
		w.check(err)
	}
	w.check(archive.Close())
	w.data["a"], w.cfg.CacheDir = out.Bytes(), ""
	cfg, path := w.config("a"), filepath.Join(t.TempDir(), "shardfs.index")
	cfg.Checksums, cfg.Shards[0].Version = true, ""
	x, err := index.Open(t.Context(), cfg)
	w.check(err)
	w.check(x.Export(path))
	x.Close()
	sound, err := os.ReadFile(path)
	w.check(err)

	cfg.Checksums = false
	for at := 0; at < len(sound); at += 199 {
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1
		w.check(os.WriteFile(path, damaged, 0o600))
		portable, err := index.OpenPortable(path)
		if err != nil {
			continue
		}
		cfg.Listings = func(int) []index.Listing { return []index.Listing{{Index: portable, Name: "a.tar"}} }
		x, err := index.Open(t.Context(), cfg)
		w.check(err)
		for i := range 150 {
			found, err := x.Lookup(index.FilesRoot(), fmt.Sprint(i, ".x"))
			w.check(err)
			_, err = x.Read(found.Node, content, 0, func(_ index.Extent, p []byte, off int64) error {
				copy(p, w.data["a"][off:])
				return nil
			})
			if err != nil || content[len(content)-1] != byte(i+1) {
				t.Fatalf("with byte %d damaged, member %d ends in %d: %v", at, i, content[len(content)-1], err)
			}
		}
		x.Close()
		portable.Close()
	}
}

func TestAPortableIndexServesASubsetAndYieldsToAChangedShard(t *testing.T) {
	w := newWorld(t)
	w.put("a", "1.x")
	w.put("b", "2.x")
	cfg := w.config("a", "b")
	cfg.Checksums, cfg.CacheDir = true, ""
	x, err := index.Open(t.Context(), cfg)
	w.check(err)
	defer x.Close()
	path := filepath.Join(t.TempDir(), "shardfs.index")
	w.check(x.Export(path))
	w.cfg.Portable, err = index.OpenPortable(path)
	w.check(err)
	defer w.cfg.Portable.Close()

	// A shard is opened once to compare its ends, and once more if it is scanned.
	w.want("b", "2.x=2.x", "b")
	w.put("b", "3.x")
	w.want("a b", "1.x=1.x 3.x=3.x", "a b b")
	if !strings.Contains(w.log.String(), "out of date for 1 of 2 shards") {
		t.Errorf("the log has %q", &w.log)
	}
}

func TestAFailedOrCancelledBuildLeavesNothing(t *testing.T) {
	w := newWorld(t)
	w.put("a", "1.x")
	w.data["b"] = []byte("junk")
	if _, err := index.Open(t.Context(), w.config("a", "b")); err == nil || !strings.Contains(err.Error(), "/data/b.tar") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := index.Open(ctx, w.config("a")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if left := w.cached(); left != nil {
		t.Errorf("left behind: %v", left)
	}
}

func TestTheStoreKeepsABoundedNumberOfIndexes(t *testing.T) {
	w := newWorld(t)
	w.put("old", "1.x")
	w.show("old")
	old, foreign := w.cached()[0], filepath.Join(w.cfg.CacheDir, "mine.index")
	longAgo := time.Now().AddDate(-1, 0, 0)
	w.check(errors.Join(os.WriteFile(foreign, nil, 0o600), os.Chtimes(old, longAgo, longAgo), os.Chtimes(foreign, longAgo, longAgo)))
	for i := range 30 {
		w.put(fmt.Sprint(i), "1.x")
		w.show(fmt.Sprint(i))
		if left := w.cached(); len(left) != min(i+1, 16)+1 || slices.Contains(left, old) || !slices.Contains(left, foreign) {
			t.Fatalf("after %d builds: %v", i+1, left)
		}
	}
}

func TestAnIndexTakesAtMost64BytesAFile(t *testing.T) {
	w := newWorld(t)
	names := make([]string, 20_000)
	for i := range names {
		names[i] = fmt.Sprintf("%03d/%012d.bin", i%100, i)
	}
	w.put("a", names...)
	w.show("a")
	info, err := os.Stat(w.cached()[0])
	w.check(err)
	if each := info.Size() / int64(len(names)); each > 64 {
		t.Errorf("%d bytes a file", each)
	}
}

func TestAnIndexOfNoShardsIsEmpty(t *testing.T) {
	w := newWorld(t)
	w.put("0", "a.x")
	w.cfg.Checksums = true
	x, err := index.Open(t.Context(), w.config("0"))
	w.check(err)
	defer x.Close()
	path := filepath.Join(t.TempDir(), "shardfs.index")
	w.check(x.Export(path))
	portable, err := index.OpenPortable(path)
	w.check(err)
	defer portable.Close()

	for _, cfg := range []index.Config{{}, {Portable: portable}, {CacheDir: filepath.Join(path, "not a directory")}} {
		empty, err := index.Open(t.Context(), cfg)
		w.check(err)
		w.check(empty.List(index.FilesRoot(), 0, func(e index.Entry) bool {
			t.Errorf("it lists %s", e.Name)
			return true
		}))
		found, err := empty.Lookup(index.FilesRoot(), "a.x")
		w.check(err)
		parent, _, err := empty.Parent(index.FilesRoot())
		w.check(err)
		verdicts, _, err := index.Verify(t.Context(), cfg)
		w.check(err)
		if found.Node != 0 || parent != 0 || empty.Total().Files != 0 || len(verdicts) != 0 {
			t.Errorf("got %v, %v, %v and %v", found, parent, empty.Total(), verdicts)
		}
		empty.Close()
	}
}

func TestLookupsAndReadsDoNotAllocate(t *testing.T) {
	x, err := index.Open(t.Context(), sampleConfig())
	if err != nil {
		t.Fatal(err)
	}
	defer x.Close()
	p := make([]byte, 8)
	allocations := testing.AllocsPerRun(100, func() {
		for _, root := range []index.Node{index.FilesRoot(), index.ShardRoot(0), index.SamplesRoot(0)} {
			_, _ = x.Lookup(root, "h.jpg")
		}
		member, _ := x.Member(0, 0)
		_, _ = x.Read(member, p, 0, func(index.Extent, []byte, int64) error { return nil })
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestAReopenedIndexIsRepairedWhenItsFileIsCut(t *testing.T) {
	w := newWorld(t)
	w.put("a", "1.x")
	cfg := w.config("a")
	cfg.Log = nil
	first, err := index.Open(t.Context(), cfg)
	w.check(err)
	defer first.Close()
	handle, fd := first.Handle()
	x, err := index.Reopen(cfg, handle, fd)
	w.check(err)
	defer x.Close()
	w.check(fd.Truncate(0))
	if found, err := x.Lookup(index.FilesRoot(), "1.x"); err != nil || found.Size != 3 {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestRangesCoverTheMembersThatALoaderReads(t *testing.T) {
	w := newWorld(t)
	w.put("a", "d/1.jpg", "d/1.a", "d/1.b", "d/1.c", "d/1.d", "d/1.e", "d/1.txt", "d/2.jpg")
	x, err := index.Open(t.Context(), w.config("a"))
	w.check(err)
	defer x.Close()
	members := slices.Collect(x.Members())
	if path, _ := x.Path(members[6]); path != "d/1.txt" {
		t.Errorf("the seventh member is %q", path)
	}
	for suffix, want := range map[string][]string{".none": {"d/1.jpg"}, ".txt": {"d/1.jpg", "d/1.txt"}} {
		var got []string
		alsoRead := func(name string) bool { return strings.HasSuffix(name, suffix) }
		w.check(x.Ranges(members[0], alsoRead, func(start, end int64) {
			got = append(got, string(w.data["a"][end-int64(len("d/1.jpg")):end]))
			if end-start > 2048 {
				t.Errorf("a range of %d bytes takes in other members", end-start)
			}
		}))
		if !slices.Equal(got, want) {
			t.Errorf("with %s, the ranges end in %q", suffix, got)
		}
	}
}
