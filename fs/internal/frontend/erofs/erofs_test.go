package erofs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

func configOf(t *testing.T, archives ...[]byte) Config {
	shards := fixture.InMemory(t, archives...)
	splits := slices.Repeat([]string{"train"}, len(archives))
	tree, err := view.New(view.Config{Index: shards.Index, Shards: shards.Shards, Splits: splits, Cache: shards})
	fixture.Check(t, err)
	cfg := Config{Tree: tree, Index: shards.Index, Settings: Settings{Views: []string{view.Files, view.Samples, view.ByShard}}}
	for i, archive := range archives {
		cfg.Shards = append(cfg.Shards, Place{Device: i})
		cfg.DeviceSizes = append(cfg.DeviceSizes, int64(len(archive)))
	}
	return cfg
}

// A reader takes an image apart by the rules that the kernel has.
type reader struct {
	t       *testing.T
	image   []byte
	devices [][]byte
	files   map[string]string
}

func (r *reader) data(nid uint64) []byte {
	at := uint64(le.Uint32(r.image[1024+40:]))*512 + nid*32
	inode := r.image[at:]
	size := le.Uint64(inode[8:])
	start := uint64(le.Uint32(inode[16:])) * 512
	switch le.Uint16(inode) >> 1 {
	case 4:
		if size > 512<<(le.Uint16(inode[16:])&0x1f) {
			r.t.Fatalf("inode %d has more than one chunk", nid)
		}
		return r.devices[le.Uint16(inode[66:])-1][le.Uint32(inode[68:])*512:][:size]
	case 2:
		tail := size % 512
		if (at+64)%512+tail > 512 {
			r.t.Fatalf("the tail of inode %d crosses a block", nid)
		}
		return append(bytes.Clone(r.image[start:][:size-tail]), inode[64:][:tail]...)
	}
	return r.image[start:][:size]
}

func (r *reader) walk(path string, nid, parent uint64) {
	previous := ""
	for data := r.data(nid); len(data) > 0; data = data[min(len(data), 512):] {
		block := data[:min(len(data), 512)]
		count := int(le.Uint16(block[8:])) / 12
		for i := range count {
			entry := block[i*12:]
			end := len(block)
			if i+1 < count {
				end = int(le.Uint16(entry[12+8:]))
			}
			name, child := strings.TrimRight(string(block[le.Uint16(entry[8:]):end]), "\x00"), le.Uint64(entry)
			switch {
			case name <= previous, name == "." && child != nid, name == ".." && child != parent:
				r.t.Fatalf("%s/%q is out of order, or leads elsewhere", path, name)
			case name == "." || name == "..":
			case entry[10] == 2:
				r.walk(path+"/"+name, child, nid)
			default:
				r.files[path+"/"+name] = string(r.data(child))
			}
			previous = name
		}
	}
}

func addFiles(t *testing.T, files map[string]string, tree *view.Tree, path string, dir index.Node) {
	fixture.Check(t, tree.List(dir, 0, func(name string, a view.Attr, _ uint64) bool {
		if a.Mode.IsDir() {
			addFiles(t, files, tree, path+"/"+name, a.Node)
			return true
		}
		content := make([]byte, a.Size)
		_, err := tree.NewReader(nil).Read(t.Context(), a.Node, content, 0, nil)
		files[path+"/"+name] = string(content)
		return err == nil
	}))
}

func TestAnImageHasTheFilesOfItsTree(t *testing.T) {
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var archives [][]byte
		for range 1 + rng.IntN(3) {
			var members []string
			for i := range 1 << rng.IntN(13) {
				dir := []string{"", "a/", "a/b/c/", fmt.Sprint("!", rng.IntN(50), "/")}[rng.IntN(4)]
				name := fmt.Sprint(dir, strings.Repeat("-", rng.IntN(1<<rng.IntN(8))), i/2, ".", i%2)
				members = append(members, name+"="+strings.Repeat(fmt.Sprint(i), rng.IntN(400)))
			}
			archives = append(archives, fixture.Tar(members...))
		}
		cfg := configOf(t, archives...)
		path := filepath.Join(t.TempDir(), "image")
		fixture.Check(t, Create(t.Context(), path, Key{}, cfg))
		image, err := os.ReadFile(path)
		fixture.Check(t, err)

		r := &reader{t, image, archives, map[string]string{}}
		root := uint64(le.Uint16(image[1024+14:]))
		r.walk("", root, root)
		want := map[string]string{}
		for _, name := range cfg.Views {
			a, _ := cfg.Tree.Lookup(view.Root, name)
			addFiles(t, want, cfg.Tree, "/"+name, a.Node)
		}
		if !maps.Equal(r.files, want) {
			t.Errorf("seed %d: the image's %d files differ from the tree's %d", seed, len(r.files), len(want))
		}
	}
}

func TestAnyDamageToAnImageIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image")
	key := Key{1}
	fixture.Check(t, Create(t.Context(), path, key, configOf(t, fixture.Labelled(0, 10))))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	fixture.Check(t, err)
	defer file.Close()
	fixture.Check(t, Check(file, key))
	fixture.Equal(t, Check(file, Key{2}), ErrStale)
	image, _ := io.ReadAll(file)
	for _, at := range []int{0, 33, 41, superblockAt, 2700, len(image) / 2, len(image) - 1} {
		_, _ = file.WriteAt([]byte{^image[at]}, int64(at))
		if Check(file, key) == nil {
			t.Errorf("damage at byte %d has passed", at)
		}
		_, _ = file.WriteAt(image[at:at+1], int64(at))
	}
}

// A failingFile fails one write.
type failingFile struct{ failAt int64 }

func (f failingFile) WriteAt(p []byte, off int64) (int, error) {
	if off <= f.failAt && f.failAt < off+int64(len(p)) {
		return 0, fs.ErrPermission
	}
	return len(p), nil
}

func TestAnImageThatCannotBeWrittenWholeIsAnErrorAndLeavesNoFile(t *testing.T) {
	cfg := configOf(t, fixture.Labelled(0, 10))
	const root, firstMember, firstSegment = 2048, 2560, 4608
	for _, at := range []int64{superblockAt, root, firstMember, firstSegment} {
		if _, err := write(t.Context(), failingFile{at}, cfg); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("a failed write at byte %d gave %v", at, err)
		}
	}
	dir := t.TempDir()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	fixture.Mentions(t, Create(cancelled, dir+"/image", Key{}, cfg), "canceled")
	fixture.Mentions(t, Create(t.Context(), dir+"/image", Key{}, configOf(t, fixture.Tar(strings.Repeat("n", 256)))), "longer than 255")
	left, _ := os.ReadDir(dir)
	fixture.Equal(t, len(left), 0)
}
