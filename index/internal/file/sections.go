package file

import (
	"sync/atomic"

	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// maxOpenSections limits the sections whose headers are kept decoded. Each takes about 2 KB.
const maxOpenSections = 1 << 13

// Sections opens the sections of a catalog as they are used. It is safe for concurrent use.
type Sections struct {
	shards []Shard
	blobOf func(Blob) *table.Blob
	open   []atomic.Pointer[openSection] // shard i has slot i modulo their number
}

type openSection struct {
	*section.Section
	shard int
}

// NewSections returns the sections of some shards.
func NewSections(shards []Shard, blobOf func(Blob) *table.Blob) *Sections {
	return &Sections{shards, blobOf, make([]atomic.Pointer[openSection], min(len(shards), maxOpenSections))}
}

// At returns a shard's section. The shard's number may come from an index file, so it is checked.
func (s *Sections) At(shard int) *section.Section {
	table.Require(uint(shard) < uint(len(s.shards)), "it refers to a shard that it does not have")
	slot := &s.open[shard%maxOpenSections]
	open := slot.Load()
	if open == nil || open.shard != shard {
		info := &s.shards[shard]
		open = &openSection{info.OpenSection(s.blobOf(info.Section)), shard}
		slot.Store(open)
	}
	return open.Section
}
