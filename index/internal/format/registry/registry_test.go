package registry_test

import (
	"testing"

	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/shardtest"
)

// The numbers are stored in indexes.
func TestContentDecidesTheFormatAndOnlyAnEmptyShardGoesByName(t *testing.T) {
	for _, test := range []struct {
		head []byte
		name string
		want uint64
	}{
		{shardtest.Tar("a.x"), "a.tfrecord", 0}, {shardtest.Records(1), "a.tar", 1},
		{nil, "a.tfrecord.gz", 1}, {nil, "a.tar", 0}, {[]byte("junk"), "a.tfrecord", 0},
	} {
		if f, number := registry.Detect(test.head, test.name); number != test.want || f != registry.ByNumber(number) {
			t.Errorf("%s of %d bytes: got format %d", test.name, len(test.head), number)
		}
	}
	if registry.Recognises([]byte("junk")) || registry.ByNumber(99) != nil {
		t.Error("an unknown format is found")
	}
}
