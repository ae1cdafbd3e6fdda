package fs_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	iofs "io/fs"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"shardfs/fs"
	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

func openDataset(t *testing.T, dir string) *fs.Dataset {
	dataset, err := fs.Open(t.Context(), fs.Config{Shards: []string{dir}, Log: slog.New(slog.DiscardHandler)})
	fixture.Check(t, err)
	t.Cleanup(func() { dataset.Close() })
	return dataset
}

func TestADatasetIsAFileSystem(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"train-0.tar": fixture.Labelled(0, 5), "train-1.tar": fixture.Labelled(3, 4)})
	writeShard(dir+"/train-2.tar", fstest.MapFS{
		"d/big.jpg": {Data: bytes.Repeat([]byte("0123456"), 10_000)}, "d/big.cls": {Data: []byte("1")}, "d/empty": {},
	})
	err := fstest.TestFS(openDataset(t, dir), "sizes.json", "files/d/big.jpg", "samples/train-2/d/big/big.cls", "classes/1/d~big.jpg", "shards/train-0.tar")
	fixture.Check(t, err)
}

func TestSymlinksAreFollowedOnlyWithinTheDataset(t *testing.T) {
	dir := t.TempDir()
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: iofs.ModeSymlink, Data: []byte(target)}
	}
	writeShard(dir+"/0.tar", fstest.MapFS{
		"d/a.x": {Data: []byte("a")}, "e/alias": link("../d"), "loop": link("loop"), "out": link("../../.."), "root": link("/d"),
	})
	dataset := openDataset(t, dir)
	data, err := iofs.ReadFile(dataset, "files/e/alias/a.x")
	fixture.Check(t, err)
	target, err := iofs.ReadLink(dataset, "files/e/alias")
	fixture.Check(t, err)
	fixture.Equal(t, string(data)+" "+target, "a ../d")
	for name, want := range map[string]error{
		"files/loop": syscall.ELOOP, "files/out": iofs.ErrNotExist, "files/root/a.x": iofs.ErrNotExist,
		"files/d/a.x/b": syscall.ENOTDIR, "files/../files": iofs.ErrInvalid,
	} {
		if _, err := dataset.Open(name); !errors.Is(err, want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFileOfAClosedDatasetFails(t *testing.T) {
	dataset := openDataset(t, fixture.Dir(t, fixture.Files{"0.tar": fixture.Tar("\xff.x")}))
	file, err := dataset.Open("files/\xff.x")
	fixture.Check(t, err)
	fixture.Check(t, dataset.Close())
	if _, err := io.ReadAll(file); !errors.Is(err, iofs.ErrClosed) {
		t.Error(err)
	}
}

func TestMembersAreListedAndCopied(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"0.tar": fixture.Tar("a.x=first", "note=old", "note=new"), "1.tar": fixture.Tar("a.x=second", "\xff.x")})
	for _, cacheDir := range []string{"", t.TempDir()} {
		cfg := fs.Config{Shards: []string{dir}, CacheDir: cacheDir, Log: slog.New(slog.DiscardHandler)}
		for member, want := range map[string]string{"a.x": "first", "1/a.x": "second", "a~1.x": "second", "./note": "new"} {
			var out strings.Builder
			fixture.Check(t, fs.CopyMember(t.Context(), cfg, member, &out))
			fixture.Equal(t, out.String(), want)
		}
		var lines bytes.Buffer
		fixture.Check(t, fs.List(t.Context(), cfg, index.ListOptions{Match: "\xff"}, func(m fs.Member) error { return json.NewEncoder(&lines).Encode(m) }))
		fixture.Equal(t, lines.String(), `{"shard":"1.tar","path":"\udcff.x","key":"\udcff","offset":2560,"size":3,"label":null}`+"\n")
	}
}
