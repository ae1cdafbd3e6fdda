// Package backendtest is the suite that every backend must pass. It tests a backend through
// package retry, as a mount uses it, so the store behind it may be one that fails now and then.
// This package's own tests put every backend through it, with nginx, MinIO, fake-gcs-server
// and Azurite among the stores.
package backendtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/retry"
)

// A Subject is a backend, and an empty store that it reaches.
type Subject struct {
	Backend backend.Backend
	CanList bool

	// KeepsVersions says that a replaced version can still be read, as a commit can.
	KeepsVersions bool

	// URL returns the address of the object with a name, which may hold slashes.
	URL func(name string) backend.URL

	// Put creates an object, or replaces it in one step.
	Put func(name string, data []byte) error
}

const patience = time.Minute

// awkwardName has the characters that some scheme must escape.
const awkwardName = "a b+%41é#?.tar"

type suite struct {
	Subject
	t    *testing.T
	host *retry.Host
}

// Run checks the subject. It starts no subtests, so it can run under testing/synctest.
func Run(t *testing.T, subject Subject) {
	s := suite{subject, t, retry.NewHost("the store", patience, slog.New(slog.DiscardHandler))}
	s.missingObject()
	s.emptyObject()
	s.ranges()
	s.replacedObject()
	if s.CanList {
		s.listing()
	}
}

// Noise returns random bytes, the same for the same seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it cannot fail
	return data
}

func (s suite) put(name string, data []byte) {
	s.t.Helper()
	if err := s.Put(name, data); err != nil {
		s.t.Fatal(err)
	}
}

func (s suite) open(name string) (*retry.Object, backend.Info) {
	s.t.Helper()
	object := s.Backend.Object(s.URL(name))
	info, err := s.host.Stat(s.t.Context(), object)
	if err != nil {
		s.t.Fatalf("stat of %s: %v", name, err)
	}
	time.Sleep(info.SettlesIn)
	info.SettlesIn = 0
	return s.host.Object(object, info, new(backend.Counters)), info
}

func (s suite) read(object *retry.Object, off, end int) ([]byte, error) {
	r := object.Range(s.t.Context(), int64(off), int64(end), patience)
	defer r.Close()
	return io.ReadAll(r)
}

func (s suite) missingObject() {
	_, err := s.host.Stat(s.t.Context(), s.Backend.Object(s.URL("missing")))
	if !errors.Is(err, fs.ErrNotExist) || backend.Retryable(err) {
		s.t.Errorf("a missing object gives %v, want fs.ErrNotExist with no retry", err)
	}
}

func (s suite) emptyObject() {
	s.put("empty", nil)
	_, info := s.open("empty")
	if info.Size != 0 {
		s.t.Errorf("an empty object has %d bytes", info.Size)
	}
	if s.Backend.Object(s.URL("empty")).ID() == s.Backend.Object(s.URL("other")).ID() {
		s.t.Error("two objects have one ID")
	}
}

func (s suite) ranges() {
	data := Noise(1, 1<<20+123)
	s.put(awkwardName, data)
	object, info := s.open(awkwardName)
	if info.Size != int64(len(data)) {
		s.t.Fatalf("the size is %d, want %d", info.Size, len(data))
	}
	check := func(off, end int) {
		got, err := s.read(object, off, end)
		if err != nil || !bytes.Equal(got, data[off:end]) {
			s.t.Errorf("the range from %d to %d gives %d bytes that differ, or fails: %v", off, end, len(got), err)
		}
	}
	check(0, 1)
	check(len(data)-1, len(data))
	check(0, len(data))
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 10 {
				off := rng.IntN(len(data))
				check(off, min(off+1+rng.IntN(300_000), len(data)))
			}
		})
	}
	readers.Wait()
}

func (s suite) replacedObject() {
	s.put("replaced", Noise(2, 10_000))
	old, before := s.open("replaced")
	_, again := s.open("replaced")
	if again != before {
		s.t.Errorf("an untouched object is first %+v and then %+v", before, again)
	}
	data := Noise(3, 10_000)
	s.put("replaced", data)
	kept, err := s.read(old, 1000, 2000)
	if s.KeepsVersions && !bytes.Equal(kept, Noise(2, 10_000)[1000:2000]) {
		s.t.Errorf("a replaced version gives other bytes, or fails: %v", err)
	}
	if !s.KeepsVersions && !errors.Is(err, backend.ErrChanged) {
		s.t.Errorf("a read of a replaced version gives %v, want ErrChanged", err)
	}
	current, _ := s.open("replaced")
	got, err := s.read(current, 0, len(data))
	if err != nil || !bytes.Equal(got, data) {
		s.t.Errorf("the new version cannot be read: %v", err)
	}
}

func (s suite) listing() {
	s.put("dir/other", nil)
	s.put("dir2/x", nil)
	var want []string
	for size, name := range []string{"dir/x", "dir/x0", "dir/x1", "dir/x2/deep", "dir/x" + awkwardName} {
		s.put(name, make([]byte, size))
		_, info := s.open(name)
		want = append(want, fmt.Sprint(s.URL(name).Path, size, info.ETag))
	}
	entries, err := s.host.List(s.t.Context(), s.Backend, s.URL("dir/x"))
	var got []string
	for _, entry := range entries {
		got = append(got, fmt.Sprint(entry.URL.Path, entry.Info.Size, entry.Info.ETag))
	}
	slices.Sort(got)
	slices.Sort(want)
	if err != nil || !slices.Equal(got, want) {
		s.t.Errorf("the listing is %q, want %q: %v", got, want, err)
	}
}
