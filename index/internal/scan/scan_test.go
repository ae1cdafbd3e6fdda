package scan_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"shardfs/index/internal/scan"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/source"
)

func scanFirst(t *testing.T, set source.Set) (*scan.Result, error) {
	return scan.Shard(t.Context(), set, 0, scan.Options{Arena: scratch.New(""), Progress: new(source.Progress)})
}

func TestEveryFormatIsScannedPlainAndCompressed(t *testing.T) {
	for _, content := range [][]byte{shardtest.Tar("a.jpg", "a.cls", "b.jpg", "b.cls"), shardtest.Records(2)} {
		for i, data := range [][]byte{content, shardtest.Gzip(content)} {
			result, err := scanFirst(t, shardtest.Serve(data).Set(false))
			shardtest.Check(t, err)
			info := result.Info
			if info.Members != 4 || info.Samples != 2 || info.IsCompressed() != (i == 1) || info.HasChecksums != info.Traits.Records {
				t.Errorf("got %+v", info)
			}
		}
	}
}

func TestAFailedReadIsNotDamage(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.x")[:600])
	if _, err := scanFirst(t, server.Set(false)); !scan.IsDamage(err) {
		t.Errorf("a cut shard gives %v", err)
	}
	server.Fail = map[int]error{0: io.ErrClosedPipe}
	if _, err := scanFirst(t, server.Set(false)); scan.IsDamage(err) || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gives %v", err)
	}
}

func TestOnlyARemoteShardIsFetchedAgainAfterDamage(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.x"))
	server.Garbled = map[int][]byte{0: shardtest.Flip(server.Data[0], 0)}
	for _, remote := range []bool{false, true} {
		if _, err := scanFirst(t, server.Set(remote)); (err == nil) != remote {
			t.Errorf("remote %v: got %v", remote, err)
		}
	}
}

func TestACutSplitArchiveNamesItsNextPart(t *testing.T) {
	for _, size := range []int{600, 1024} {
		set := shardtest.Serve(shardtest.Tar("a.x")[:size]).Set(false)
		set.Shards[0].NextPart = "0.tar.ab"
		if _, err := scanFirst(t, set); !scan.IsDamage(err) || !strings.Contains(err.Error(), "0.tar.ab") {
			t.Errorf("cut at %d: got %v", size, err)
		}
	}
}

func TestADanglingLinkIsDamageOnlyAsAMainMember(t *testing.T) {
	result, err := scanFirst(t, shardtest.Serve(shardtest.Tar("a.JPG->gone")).Set(false))
	shardtest.Check(t, err)
	if !scan.IsDamage(result.CheckDanglingLinks([]string{"jpg"})) || result.CheckDanglingLinks([]string{"png"}) != nil {
		t.Error("the extension makes no difference")
	}
}
