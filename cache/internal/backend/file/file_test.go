package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, b *Backend, data []byte) *File {
	t.Helper()
	path := t.TempDir() + "/file"
	check(t, os.WriteFile(path, data, 0o644))
	info, err := stat(path)
	check(t, err)
	t.Cleanup(b.Close)
	return b.File(path, info, new(backend.Counters))
}

func (f *File) isOpen() bool { return f.handle.refs.Load() > 0 }

func (f *File) touch() error { return f.Read(make([]byte, 1), 0, false) }

func TestEveryWayOfReadingNoticesAChange(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 1000)
	f := create(t, New(1), data)
	f.Drop(0, f.Size())
	f.Warm(0, 4096)
	readAll := func(r io.Reader, p []byte) error {
		_, err := io.ReadFull(r, p)
		return err
	}
	ways := map[string]func(p []byte) error{
		"Read":             func(p []byte) error { return f.Read(p, 7, false) },
		"ReadUncached":     func(p []byte) error { return f.ReadUncached(p, 7, false) },
		"ReadOrNotify":     func(p []byte) error { return f.ReadOrNotify(p, 7, false, func() {}) },
		"Range":            func(p []byte) error { return readAll(f.RangeOfThisVersion(t.Context(), 7, f.Size()), p) },
		"any version":      func(p []byte) error { return f.Read(p, 7, true) },
		"any version, too": func(p []byte) error { return readAll(f.RangeOfAnyVersion(t.Context(), 7, f.Size()), p) },
		"Scan": func(p []byte) error {
			s, err := f.Scan()
			check(t, err)
			defer s.Close()
			return readAll(io.NewSectionReader(s, 7, f.Size()), p)
		},
	}
	for name, read := range ways {
		p := make([]byte, 9000)
		if err := read(p); err != nil || !bytes.Equal(p, data[7:9007]) {
			t.Errorf("%s gives wrong bytes: %v", name, err)
		}
	}
	check(t, os.Chtimes(f.handle.path, time.Time{}, time.Unix(1, 0)))
	for name, read := range ways {
		if err := read(make([]byte, 10)); errors.Is(err, backend.ErrChanged) == strings.HasPrefix(name, "any") {
			t.Errorf("%s of a touched file gives %v", name, err)
		}
	}
	check(t, os.Truncate(f.handle.path, 10))
	for name, read := range ways {
		if err := read(make([]byte, 10)); !errors.Is(err, backend.ErrChanged) {
			t.Errorf("%s of a cut file gives %v", name, err)
		}
	}
}

func TestANewFileTakesOneClockTickToSettle(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ ctime, now, want time.Duration }{
		{1005 * ms, 1010 * ms, 15 * ms},
		{1005 * ms, 9000 * ms, 0},
		{1000 * ms, 1500 * ms, 1500 * ms}, // a filesystem that keeps whole seconds
		{9005 * ms, 1000 * ms, 0},         // another machine's clock
	} {
		got := identity{ctime: int64(c.ctime)}.settlesIn(time.Unix(0, int64(c.now)))
		if got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestReadingAnOpenFileTakesNoLock(t *testing.T) {
	b := New(1)
	f := create(t, b, []byte("a"))
	check(t, f.touch())
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	check(t, f.touch())
}

func TestAFileThatIsUsedAgainOutlastsOthers(t *testing.T) {
	b := New(2)
	busy := create(t, b, []byte("a"))
	for range 5 {
		check(t, errors.Join(busy.touch(), busy.touch(), create(t, b, []byte("b")).touch()))
		if !busy.isOpen() {
			t.Fatal("it was closed")
		}
	}
}

func TestAFullPoolWaitsForARelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(1)
		first := create(t, b, []byte("a"))
		second := create(t, b, []byte("b"))
		done := make(chan error)
		check(t, first.handle.use(func(int) error {
			go func() { done <- second.touch() }()
			synctest.Wait()
			if second.isOpen() {
				t.Error("two files are open")
			}
			return nil
		}))
		check(t, <-done)
	})
}

func TestADescriptorThatFailsIsNotKept(t *testing.T) {
	f := create(t, New(1), []byte("a"))
	_ = f.handle.use(func(int) error { return errors.New("stale") })
	check(t, os.Remove(f.handle.path))
	if err := f.touch(); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), "moved or removed") {
		t.Errorf("got %v", err)
	}
}

// A descriptor that was closed under its user would give an error, or another file's bytes.
func TestManyReadersShareFewDescriptors(t *testing.T) {
	const limit = 3
	b := New(limit)
	var files []*File
	for i := range 10 {
		files = append(files, create(t, b, fmt.Append(nil, i)))
	}
	var readers sync.WaitGroup
	for seed := range uint64(16) {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			p := make([]byte, 1)
			for range 2000 {
				i := rng.IntN(1 + rng.IntN(len(files)))
				if err := files[i].Read(p, 0, false); err != nil || string(p) != fmt.Sprint(i) {
					t.Errorf("file %d gives %q: %v", i, p, err)
					return
				}
			}
		})
	}
	readers.Wait()
	if b.pool.queue.Len() > limit {
		t.Errorf("%d files are open", b.pool.queue.Len())
	}
}
