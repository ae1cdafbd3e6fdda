package cache

import (
	"fmt"
	"io"
	"slices"
	"sort"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/source"
)

// A Layout says where a shard is among some Files.
type Layout struct {
	File int
	Span Span

	// Map is set if the shard is compressed. It reads what Decoder.Map returned,
	// for as long as the Reader is open.
	Map io.ReaderAt

	// Used, if it is not nil, has the only parts of a plain shard that are going to be read. They are in
	// order and apart. The Reader changes them, and uses them for as long as it is open. It is a pointer
	// so that layouts can be compared.
	Used *[]UsedSpan
}

// A UsedSpan is a range of a shard. The caller sets only Start and End.
type UsedSpan = source.UsedSpan

// maxUsedShare is how much of a shard may be used for the rest to be left out. Above that, it saves
// more to share the shard's blocks with mounts that use all of it.
const maxUsedShare = 0.8

// A shardTable translates from shards to sources. The sources are the files, then the used parts
// of each shard that is partly used, and then the decoded content of each compressed shard.
type shardTable struct {
	files      []blockstore.File // the sources that are not decoded
	shards     []shard
	compressed []blockstore.Compressed

	// These lay out the shards' content, and the files that hold them.
	content, stored *extent.AddressSpace
}

type shard struct {
	// content and stored are the same unless the shard is compressed.
	content, stored extent.Extent

	compact *compactPart // nil unless only some of the shard is used
	seeks   bool
}

// A compactPart is a source that has only some spans of a shard's file.
type compactPart struct {
	source int
	used   []UsedSpan
}

// locate returns where a range of the shard's content lies among the sources.
func (s *shard) locate(span Span) extent.Extent {
	x := span.in(s.content)
	if s.compact == nil {
		return x
	}
	used := s.compact.used
	i := sort.Search(len(used), func(i int) bool { return used[i].End >= x.End() })
	if i == len(used) || x.Off < used[i].Start {
		return x
	}
	return extent.Extent{Source: s.compact.source, Off: used[i].At + x.Off - used[i].Start, Size: x.Size}
}

// locateStored is locate for the shard's own bytes.
func (s *shard) locateStored(span Span) extent.Extent { return span.in(s.stored) }

func newShardTable(files *Files, layouts []Layout) (*shardTable, error) {
	t := &shardTable{shards: make([]shard, len(layouts)), files: slices.Clip(files.files)}
	sizes := files.sizes()
	contentOrder := make([]int, len(layouts))
	storedOrder := make([]int, len(layouts))
	for i, l := range layouts {
		stored := l.Span.in(files.whole(l.File))
		t.shards[i] = shard{content: stored, stored: stored, seeks: true}
		contentOrder[i] = l.File
		storedOrder[i] = l.File
		if l.isWorthCompacting() {
			contentOrder[i] = t.addCompact(&t.shards[i], l)
			sizes = append(sizes, t.files[contentOrder[i]].Size())
		}
	}
	for i, l := range layouts {
		s := &t.shards[i]
		if l.Map != nil {
			m, err := openMap(l, files.cfg.Path)
			if err != nil {
				return nil, fmt.Errorf("shard %s: %w", files.files[l.File].Name, err)
			}
			s.content = extent.Extent{Source: len(sizes), Size: m.Size()}
			s.seeks = m.Seeks() || m.Size() <= extent.ChunkSize
			sizes = append(sizes, m.Size())
			t.compressed = append(t.compressed, blockstore.Compressed{Stream: s.stored, Map: m})
			contentOrder[i] = s.content.Source
		}
	}
	t.content = extent.NewAddressSpace(sizes, contentOrder)
	t.stored = t.content
	if len(sizes) > len(files.files) {
		t.stored = extent.NewAddressSpace(sizes[:len(files.files)], storedOrder)
	}
	return t, nil
}

func (l Layout) isWorthCompacting() bool {
	if l.Used == nil || l.Map != nil {
		return false
	}
	var used int64
	for _, span := range *l.Used {
		used += span.End - span.Start
	}
	return float64(used) <= maxUsedShare*float64(l.Span.End-l.Span.Start)
}

// addCompact adds the source of a shard's used parts, and returns its number.
func (t *shardTable) addCompact(s *shard, l Layout) int {
	used := *l.Used
	for i := range used {
		used[i].Start += l.Span.Start
		used[i].End += l.Span.Start
	}
	file := t.files[l.File]
	file.File = source.Compact(file.File, used)
	s.compact = &compactPart{len(t.files), used}
	t.files = append(t.files, file)
	return s.compact.source
}

func openMap(l Layout, path ReadPath) (*codec.Map, error) {
	m, err := codec.OpenMap(l.Map)
	if err == nil && path == Direct {
		return nil, errNotDirect
	}
	return m, err
}
