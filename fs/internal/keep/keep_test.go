package keep

import (
	"testing"

	"shardfs/fs/internal/fixture"
)

func TestTheNextStoreFindsTheRecordsThatWereNotDropped(t *testing.T) {
	file, err := NewFile("records")
	fixture.Check(t, err)
	defer file.Close()
	first, err := Open(file)
	fixture.Check(t, err)
	changed := first.Put(0, Epoch, int64(1))
	dropped := first.Put(0, Epoch, int64(2))
	shard := first.Put(0, Shard, int64(3))
	first.Put(changed, Epoch, int64(4))
	first.Drop(dropped)

	next, err := Open(file)
	fixture.Check(t, err)
	fixture.Equal(t, Take[int64](next, Epoch), map[Slot]int64{changed: 4})
	fixture.Equal(t, Take[int64](next, Epoch), map[Slot]int64{})
	fixture.Equal(t, Take[int64](next, Shard), map[Slot]int64{shard: 3})
	fixture.Equal(t, next.Put(0, Node, int64(5)), dropped)
}
