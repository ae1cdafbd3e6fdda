package cache

import (
	"fmt"
	"io"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/extent"
)

// A Layout says where a shard is among some Files.
type Layout struct {
	File int
	Span Span

	// Map is set if the shard is compressed. It reads what Decoder.Map returned,
	// for as long as the Reader is open.
	Map io.ReaderAt
}

// A shardTable translates from shards to sources. The sources are the files, followed by the
// decoded content of each compressed shard.
type shardTable struct {
	shards     []shard
	compressed []blockstore.Compressed

	// These lay out the shards' content, and the files that hold them.
	content, stored *extent.AddressSpace
}

type shard struct {
	// content and stored are the same unless the shard is compressed.
	content, stored extent.Extent

	seeks bool
}

func newShardTable(files *Files, layouts []Layout) (*shardTable, error) {
	t := &shardTable{shards: make([]shard, len(layouts))}
	sizes := files.sizes()
	contentOrder := make([]int, len(layouts))
	storedOrder := make([]int, len(layouts))
	for i, l := range layouts {
		stored := l.Span.in(files.whole(l.File))
		s := shard{content: stored, stored: stored, seeks: true}
		if l.Map != nil {
			m, err := openMap(l, files.cfg.Path)
			if err != nil {
				return nil, fmt.Errorf("shard %s: %w", files.files[l.File].Name, err)
			}
			s.content = extent.Extent{Source: len(sizes), Size: m.Size()}
			s.seeks = m.Seeks() || m.Size() <= extent.ChunkSize
			sizes = append(sizes, m.Size())
			t.compressed = append(t.compressed, blockstore.Compressed{Stream: stored, Map: m})
		}
		t.shards[i] = s
		contentOrder[i] = s.content.Source
		storedOrder[i] = l.File
	}
	t.content = extent.NewAddressSpace(sizes, contentOrder)
	t.stored = extent.NewAddressSpace(sizes[:len(files.files)], storedOrder)
	return t, nil
}

func openMap(l Layout, path ReadPath) (*codec.Map, error) {
	m, err := codec.OpenMap(l.Map)
	if err == nil && path == Direct {
		return nil, errNotDirect
	}
	return m, err
}
