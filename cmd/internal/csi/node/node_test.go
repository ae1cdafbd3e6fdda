package node

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/csi/volume"
)

// A fakeMounter makes a mount's directories, and then fails as it is told. Real binds are tested in test/.
type fakeMounter struct {
	mounter.Mounter
	dirs                     mounter.Dirs
	mountError, unmountError error
}

func (f *fakeMounter) Mount(_ context.Context, id string, _ volume.Spec) error {
	return errors.Join(os.MkdirAll(f.dirs.Point(id), 0o700), os.MkdirAll(filepath.Join(f.dirs.Caches(), id), 0o700), f.mountError)
}

func (f *fakeMounter) Unmount(_ context.Context, id string) error {
	if f.unmountError != nil {
		return f.unmountError
	}
	return os.RemoveAll(filepath.Join(f.dirs.Mounts(), id))
}

func setUp(t *testing.T, mountError error) (*Node, *fakeMounter) {
	if err := mounter.Detach(t.TempDir()); err != nil {
		t.Skip("needs the right to unmount")
	}
	fake := &fakeMounter{dirs: mounter.Dirs(t.TempDir()), mountError: mountError}
	return reopen(t, fake), fake
}

func reopen(t *testing.T, fake *fakeMounter) *Node {
	n, err := Open(fake.dirs, fake, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func publish(t *testing.T, n *Node, target, token string) {
	t.Helper()
	spec := volume.Spec{Shards: []string{"/a"}, Env: map[string]string{"HF_TOKEN": token}}
	if n.Publish(t.Context(), target, volume.Request{ID: "v"}, spec) == nil {
		t.Fatal("it was published without a mount")
	}
}

func wantState(t *testing.T, n *Node, claims, mounts, caches int) {
	t.Helper()
	got := []int{len(n.ledger.all()), len(names(n.dirs.Mounts())), len(names(n.dirs.Caches()))}
	if want := []int{claims, mounts, caches}; !slices.Equal(got, want) {
		t.Errorf("claims, mounts and caches: got %v, want %v", got, want)
	}
}

func TestAFinalFailureLeavesNoClaim(t *testing.T) {
	n, _ := setUp(t, &mounter.StartError{Message: "no shards"})
	publish(t, n, t.TempDir()+"/mount", "a")
	wantState(t, n, 0, 0, 1)
}

func TestAMountThatEndsAtOnceIsNotPublishedAsAnEmptyDirectory(t *testing.T) {
	n, _ := setUp(t, nil)
	target := t.TempDir() + "/mount"
	publish(t, n, target, "a")
	wantState(t, n, 0, 0, 1)
	if !isGone(target) {
		t.Error("the target is left")
	}
}

func TestAWaitingVolumeKeepsItsClaimUntilItsSecretChangesOrItsPodGoes(t *testing.T) {
	n, fake := setUp(t, mounter.ErrUnreachable)
	first, second := t.TempDir(), t.TempDir()
	publish(t, n, first+"/mount", "a")
	n = reopen(t, fake)
	publish(t, n, second+"/mount", "a")
	n.Sweep(t.Context(), 0)
	wantState(t, n, 2, 1, 1)

	publish(t, n, second+"/mount", "b")
	wantState(t, n, 2, 2, 2)

	if err := os.Remove(first); err != nil {
		t.Fatal(err)
	}
	n.Sweep(t.Context(), time.Hour)
	wantState(t, n, 1, 1, 2)
	n.Sweep(t.Context(), 0)
	wantState(t, n, 1, 1, 1)
}

func TestAMountThatCouldNotBeRemovedKeepsItsCacheAndIsSweptLater(t *testing.T) {
	n, fake := setUp(t, mounter.ErrUnreachable)
	target := t.TempDir() + "/mount"
	publish(t, n, target, "a")
	fake.unmountError = mounter.ErrUnreachable
	if err := n.Unpublish(t.Context(), target); err != nil {
		t.Fatal(err)
	}
	n.Sweep(t.Context(), 0)
	wantState(t, n, 0, 1, 1)
	fake.unmountError = nil
	n.Sweep(t.Context(), 0)
	wantState(t, n, 0, 0, 0)
}

func TestStoredClaimsAreReadAndLeftoversAreDropped(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := errors.Join(os.MkdirAll(dir+"/claims", 0o700), os.WriteFile(dir+"/claims/"+name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	write("a.json", `{"target":"/t","volume":"v","mount":"m"}`)
	write("empty.json", "")
	write(".1.part", `{"tar`)
	l, err := openLedger(dir)
	if err != nil || !slices.Equal(l.all(), []claim{{Target: "/t", Volume: "v", Mount: "m"}}) || len(names(l.dir)) != 1 {
		t.Fatalf("got %v, %v", l, err)
	}
	write("b.json", `{"tar`)
	if _, err := openLedger(dir); err == nil || !strings.Contains(err.Error(), "b.json is damaged") {
		t.Errorf("got %v", err)
	}
}
