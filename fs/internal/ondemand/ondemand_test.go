package ondemand

import (
	"errors"
	"strings"
	"testing"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/keep"
	"shardfs/index"
)

func open(t *testing.T, dir string, kept *keep.Store) *Dataset {
	t.Helper()
	src, err := dataset.ResolveOnDemand(t.Context(), dataset.Config{Shards: []string{dir}, Log: new(fixture.Log).Logger()})
	fixture.Check(t, err)
	t.Cleanup(src.Close)
	roster, err := dataset.NewRoster(t.Context(), src)
	fixture.Check(t, err)
	d, err := New(roster, time.Now(), kept)
	fixture.Check(t, err)
	t.Cleanup(d.Close)
	return d
}

// lookUp asks again for as long as the shard is being opened.
func lookUp(t *testing.T, d *Dataset, shard int, name string) (index.Attr, error) {
	for {
		a, err := d.Lookup(index.ShardRoot(shard), name)
		pending, isPending := errors.AsType[*Pending](err)
		if !isPending {
			return a, err
		}
		pending.Wait(t.Context())
	}
}

func TestOnlyTheShardThatIsEnteredIsScanned(t *testing.T) {
	d := open(t, fixture.Dir(t, fixture.Files{"0.tar": fixture.Tar("a.x"), "1.tar": fixture.Tar("b.x=hello", "c.x")}), nil)
	_, err := d.Stat(index.ShardRoot(1))
	fixture.Check(t, err)
	fixture.Equal(t, d.Unscanned(), 2)

	b, err := lookUp(t, d, 1, "b.x")
	fixture.Check(t, err)
	fixture.Equal(t, b.Node.Shard(), 1)
	fixture.Equal(t, d.Unscanned(), 1)
	fixture.Equal(t, d.Total().Samples, 2)

	data := make([]byte, 100)
	n, err := d.Read(b.Node, data, 0, func(e index.Extent, p []byte, off int64) error {
		return d.Cache().Read(t.Context(), cache.Request{Shard: e.Shard, Offset: off}, p)
	})
	fixture.Check(t, err)
	fixture.Equal(t, string(data[:n]), "hello")
}

func TestADamagedShardFailsAlone(t *testing.T) {
	cut := fixture.Tar("a.x=" + strings.Repeat("a", 5000))[:2000]
	d := open(t, fixture.Dir(t, fixture.Files{"0.tar": cut, "1.tar": fixture.Tar("b.x")}), nil)
	_, err := lookUp(t, d, 0, "a.x")
	fixture.Mentions(t, err, "0.tar", "cut short")
	b, err := lookUp(t, d, 1, "b.x")
	fixture.Check(t, err)
	fixture.Equal(t, b.Size, len("b.x"))
}

func TestALaterServerRefusesAShardThatHasChanged(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"0.tar": fixture.Tar("a.x=old"), "1.tar": fixture.Tar("b.x")})
	records, err := keep.NewFile("records")
	fixture.Check(t, err)
	defer records.Close()
	newServer := func() *Dataset {
		kept, err := keep.Open(records)
		fixture.Check(t, err)
		return open(t, dir, kept)
	}
	first := newServer()
	for shard, name := range []string{"a.x", "b.x"} {
		_, err := lookUp(t, first, shard, name)
		fixture.Check(t, err)
	}

	fixture.Write(t, dir, fixture.Files{"0.tar": fixture.Tar("a.x=new", "z.x")})
	second := newServer()
	fixture.Equal(t, second.Total().Samples, 2)
	_, err = lookUp(t, second, 0, "a.x")
	fixture.Mentions(t, err, "0.tar has changed")
	_, err = lookUp(t, second, 1, "b.x")
	fixture.Check(t, err)
}
