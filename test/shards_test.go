package test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
)

// A member is one entry of a shard that a test writes.
type member struct {
	name, data string
	kind       byte // a regular file by default
	target     string
	executable bool
	modTime    int64
}

func pack(format tar.Format, members ...member) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		h := &tar.Header{
			Name: m.name, Typeflag: cmp.Or(m.kind, tar.TypeReg), Linkname: m.target, Size: int64(len(m.data)),
			Mode: 0o640, ModTime: time.Unix(cmp.Or(m.modTime, 1e9), 0), Format: format,
		}
		if m.executable {
			h.Mode = 0o750
		}
		err := w.WriteHeader(h)
		if err == nil {
			_, err = w.Write([]byte(m.data))
		}
		if err != nil {
			panic(err)
		}
	}
	w.Close()
	return out.Bytes()
}

// tarOf packs files that hold their own names.
func tarOf(names ...string) []byte {
	members := make([]member, len(names))
	for i, name := range names {
		members[i] = member{name: name, data: name}
	}
	return pack(tar.FormatUnknown, members...)
}

// directoryOf writes files into a new directory.
func directoryOf(t *testing.T, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		writeFile(t, filepath.Join(dir, name), data)
	}
	return dir
}

func generate(t *testing.T, spec synthetic.Spec) string {
	t.Helper()
	dir := t.TempDir()
	check(t, spec.WriteShards(dir))
	return dir
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func noise(rng *rand.Rand, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte([]byte(fmt.Sprintf("%032x", rng.Uint64())))).Read(data)
	return data
}

// awkwardSize is often at the edge of a tar block, a page, a chunk or a block.
func awkwardSize(rng *rand.Rand) int {
	if rng.IntN(4) > 0 {
		return rng.IntN(3000)
	}
	return max(0, pick(rng, 0, 512, 4096, 64<<10, 128<<10, 256<<10)+rng.IntN(3)-1)
}

// readEpoch reads the given files of a synthetic dataset with several readers,
// and fails unless all are right.
func readEpoch(t *testing.T, root string, spec synthetic.Spec, order []int, readers int) {
	t.Helper()
	errs := make([]error, readers)
	var running sync.WaitGroup
	for r := range readers {
		running.Go(func() {
			for n := r; n < len(order) && errs[r] == nil; n += readers {
				data, err := os.ReadFile(filepath.Join(root, spec.Name(order[n])))
				if errs[r] = err; err == nil && !bytes.Equal(data, spec.Content(order[n])) {
					errs[r] = fmt.Errorf("%s has wrong bytes", spec.Name(order[n]))
				}
			}
		})
	}
	running.Wait()
	check(t, errors.Join(errs...))
}

func inOrder(n int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	return order
}

// A file is what a tree shows at one path.
type file struct {
	path, data string
	mode       fs.FileMode
	modTime    int64
	inode      uint64
}

// walk returns all that is not a directory below root, in the order listed.
func walk(t *testing.T, root string) (files []file) {
	t.Helper()
	var visit func(dir string)
	visit = func(dir string) {
		for _, name := range list(t, filepath.Join(root, dir)) {
			f := file{path: filepath.Join(dir, name)}
			path := filepath.Join(root, f.path)
			info, err := os.Lstat(path)
			check(t, err)
			var st unix.Stat_t
			check(t, unix.Lstat(path, &st))
			f.mode, f.modTime, f.inode = info.Mode(), info.ModTime().Unix(), st.Ino
			switch {
			case info.IsDir():
				visit(f.path)
				continue
			case f.mode.IsRegular():
				f.data = string(readFile(t, path))
			default:
				f.data, err = os.Readlink(path)
				check(t, err)
			}
			equal(t, "size of "+path, info.Size(), int64(len(f.data)))
			files = append(files, f)
		}
	}
	visit("")
	return files
}

// list does not sort, as os.ReadDir would.
func list(t *testing.T, dir string) []string {
	t.Helper()
	d, err := os.Open(dir)
	check(t, err)
	defer d.Close()
	names, err := d.Readdirnames(0)
	check(t, err)
	return names
}

func byPath(files []file) []file {
	return slices.SortedFunc(slices.Values(files), func(a, b file) int { return cmp.Compare(a.path, b.path) })
}

func paths(files []file) []string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.path
	}
	return names
}

// sameFiles compares all but the inode numbers.
func sameFiles(t *testing.T, got, want []file) {
	t.Helper()
	if !slices.Equal(paths(got), paths(want)) {
		t.Fatalf("wrong names:\n got %q\nwant %q", paths(got), paths(want))
	}
	for i, g := range got {
		if w := want[i]; g.data != w.data || g.mode != w.mode || g.modTime != w.modTime {
			t.Fatalf("%q: got %v %d %.20q (%d bytes), want %v %d %.20q (%d bytes)",
				g.path, g.mode, g.modTime, g.data, len(g.data), w.mode, w.modTime, w.data, len(w.data))
		}
	}
}

func wantEIO(t *testing.T, path string) {
	t.Helper()
	if data, err := os.ReadFile(path); !errors.Is(err, unix.EIO) {
		t.Errorf("%s: got %d bytes and %v, want EIO", path, len(data), err)
	}
}
