package iofs

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"testing"
	"testing/fstest"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
)

func newFS(t *testing.T) (*FS, *fixture.Memory) {
	t.Helper()
	shards := fixture.InMemory(t, fixture.Tar("cat/a.jpg=whiskers", "cat/empty.txt="), fixture.Tar("dog/b.jpg"))
	tree, err := view.New(view.Config{
		Index: shards.Index, Shards: shards.Shards, Splits: []string{"train", "train"}, Cache: shards, Only: view.Files,
	})
	fixture.Check(t, err)
	return New(t.Context(), tree), shards
}

func TestATreeIsAFileSystem(t *testing.T) {
	files, _ := newFS(t)
	fixture.Check(t, fstest.TestFS(files, "cat/a.jpg", "cat/empty.txt", "dog/b.jpg"))
	for name, want := range map[string]error{"cat/b.jpg": fs.ErrNotExist, "cat/a.jpg/x": syscall.ENOTDIR, "../cat": fs.ErrInvalid} {
		if _, err := files.Open(name); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", name, err, want)
		}
	}
}

func TestAFaultOfTheStorageNamesTheFile(t *testing.T) {
	files, shards := newFS(t)
	shards.OnRead = func(context.Context, cache.Request) error { return errors.New("the disk is gone") }
	data, err := fs.ReadFile(files, "cat/a.jpg")
	fixture.Equal(t, len(data), 0)
	fixture.Mentions(t, err, "read cat/a.jpg", "the disk is gone")
}

func TestCloseEndsAReadThatWaits(t *testing.T) {
	files, shards := newFS(t)
	shards.OnRead = func(ctx context.Context, _ cache.Request) error {
		go files.Close()
		<-ctx.Done()
		return context.Cause(ctx)
	}
	_, duringErr := fs.ReadFile(files, "cat/a.jpg")
	_, afterErr := files.Stat("cat")
	if !errors.Is(duringErr, fs.ErrClosed) || !errors.Is(afterErr, fs.ErrClosed) {
		t.Errorf("the read gives %v and a later call %v, want fs.ErrClosed", duringErr, afterErr)
	}
}
