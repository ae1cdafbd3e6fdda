// Package registry lists the formats of shards, gives each its stored number, and picks the one
// for a shard. It is the only package that imports a format's own package.
package registry

import (
	"slices"

	"shardfs/index/internal/format"
	"shardfs/index/internal/format/tar"
	"shardfs/index/internal/format/tfrecord"
)

// formats is indexed by the number that the catalog stores: add to the end. If two formats
// recognise a shard, the earlier one wins.
var formats = []format.Format{
	tar.Format{},
	tfrecord.Format{},
}

// ByNumber returns the format with a stored number, or nil if there is none.
func ByNumber(number uint64) format.Format {
	if number >= uint64(len(formats)) {
		return nil
	}
	return formats[number]
}

// Recognises reports whether content that starts with head is surely of some format.
func Recognises(head []byte) bool {
	return slices.ContainsFunc(formats, func(f format.Format) bool { return f.Sniff(head) })
}

// Detect returns the format of a shard, and its number, from the start of its content. Only
// an empty shard goes by its name. A shard that no format recognises is left to the first,
// whose scan says what is wrong with it.
func Detect(head []byte, name string) (format.Format, uint64) {
	for number, f := range formats {
		if f.Sniff(head) || len(head) == 0 && f.AcceptsEmpty(name) {
			return f, uint64(number)
		}
	}
	return formats[0], 0
}
