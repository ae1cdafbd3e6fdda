package section

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/table"
)

// A Member is a file to be written into a section.
type Member struct {
	Path string
	Content

	// HeaderChecksum covers bytes apart from the content that the member depends on as well: the
	// headers of a link, whose content is its target's, or the CRC that frames a record.
	HeaderChecksum *Checksum
}

// Content is the part of a Member that a link takes over from its target.
type Content struct {
	Offset, Size, ModTime int64
	StoredSize            int64     // differs from Size if the member is sparse or generated
	Runs                  *RunRange // set if the member is sparse or generated

	MoreSums     uint64 // where the checksums of chunks after the first start in Lists.Sums
	FirstSum     uint32 // of the headers and the first chunk
	HeaderBlocks uint32 // that FirstSum covers

	Label     labels.Ref
	Mode      uint16 // the permission bits
	Generated bool
}

// A RunRange is a part of Lists.Runs.
type RunRange struct{ First, Count uint64 }

// Lists holds the parts of a section that members refer to by number, and a compressed shard's map.
type Lists struct {
	Sums      []uint32
	Runs      []Run
	Labels    []string
	StreamMap []byte
}

// A Writer arranges members into directories, and encodes them as a section.
type Writer struct {
	members   []memberRow
	dirs      []dirRow
	dirByPath map[string]uint32
	extras    []extraRow
	text      []byte
}

// sharedRow holds the columns that members and dirs share.
type sharedRow struct {
	name   string
	nameAt uint64
	parent uint32
	next   Ref
	flags  Flags
}

type memberRow struct {
	sharedRow
	*Member
	nextInSample uint32
	markSize     uint8
}

type dirRow struct {
	sharedRow
	firstEntry, lastEntry, ownSample Ref
}

// NewWriter returns a writer with room for the given number of members.
func NewWriter(members int) *Writer {
	return &Writer{members: make([]memberRow, 0, members), dirs: make([]dirRow, 1), dirByPath: map[string]uint32{"": 0}}
}

// Add appends a member, which it keeps, and returns its number. The caller gives the flags
// that the content does not show, and the size of the ~N marks in the member's name.
func (w *Writer) Add(m *Member, flags Flags, markSize uint8) uint32 {
	number := uint32(len(w.members))
	dirPath, name := names.Split(m.Path)
	row := w.appendToDir(w.makeDir(dirPath), name, MemberRef(uint64(number)))
	row.flags = flags | Executable.If(m.Mode&0o111 != 0) | Generated.If(m.Generated) | Sparse.If(m.Runs != nil && !m.Generated)
	if flags&InSample != 0 {
		for dir := &w.dirs[row.parent]; dir.flags&InSample == 0; dir = &w.dirs[dir.parent] {
			dir.flags |= InSample
		}
	}
	w.members = append(w.members, memberRow{sharedRow: row, Member: m, markSize: markSize})
	return number
}

// AddSymlink is Add for a member that shows as a symlink. It replaces the member's content.
func (w *Writer) AddSymlink(m *Member, target string, flags Flags, markSize uint8) uint32 {
	m.Content = Content{Size: int64(len(target)), ModTime: m.ModTime}
	number := w.Add(m, flags|Symlink, markSize)
	m.Offset = int64(w.addText(target))
	return number
}

// SetNextInSample says which member follows another in their sample.
func (w *Writer) SetNextInSample(member, next uint32) { w.members[member].nextInSample = next - member }

func (w *Writer) addText(text string) (offset uint64) {
	offset = uint64(len(w.text))
	w.text = append(w.text, text...)
	return offset
}

// makeDir returns the number of a directory. It adds the directory and its parents if they are new.
func (w *Writer) makeDir(path string) uint32 {
	number, known := w.dirByPath[path]
	if known {
		return number
	}
	parentPath, name := names.Split(path)
	parent := w.makeDir(parentPath)
	number = uint32(len(w.dirs))
	row := w.appendToDir(parent, name, DirRef(uint64(number)))
	w.dirs = append(w.dirs, dirRow{sharedRow: row})
	w.dirByPath[path] = number
	return number
}

// appendToDir puts a new entry last in a directory, and returns the start of its row.
func (w *Writer) appendToDir(parent uint32, name string, entry Ref) sharedRow {
	dir := &w.dirs[parent]
	switch {
	case dir.lastEntry.IsMember():
		w.members[dir.lastEntry.Number()].next = entry
	case dir.lastEntry.IsDir():
		w.dirs[dir.lastEntry.Number()].next = entry
	default:
		dir.firstEntry = entry
	}
	dir.lastEntry = entry
	return sharedRow{parent: parent, name: name, nameAt: w.addText(name)}
}

// Finish returns the section's blob, the blob's ID, and what the catalog says of the section.
func (w *Writer) Finish(lists Lists) (data []byte, id uint64, counts Counts) {
	w.findOwnSamples()
	counts = w.count()
	labelAt := make([]uint64, len(lists.Labels))
	for i, text := range lists.Labels {
		labelAt[i] = w.addText(text)
	}

	var b table.Builder
	b.Table(len(w.members), memberColumns, func(i int, row []uint64) { w.members[i].fill(row) })
	b.Table(len(w.dirs), dirColumns, func(i int, row []uint64) { w.dirs[i].fill(row) })
	b.Hash(w.hashNames(counts.Samples))
	b.Column(lists.Sums)
	b.Text(w.text)
	b.Table(len(lists.Runs), 3, func(i int, row []uint64) {
		row[0] = uint64(lists.Runs[i].Offset)
		row[1] = uint64(lists.Runs[i].Size)
		row[2] = uint64(lists.Runs[i].StoredOffset)
	})
	b.Table(len(labelAt), 2, func(i int, row []uint64) {
		row[0] = labelAt[i]
		row[1] = uint64(len(lists.Labels[i]))
	})
	b.Text(lists.StreamMap)
	b.Column(listCheckpoints(len(w.members), func(i int) bool { return w.members[i].flags&FirstInSample != 0 }))
	b.Table(len(w.extras), extraColumns, func(i int, row []uint64) { w.extras[i].fill(row) })
	data, id = b.Finish()
	return data, id, counts
}

// findOwnSamples links each sample whose key is also a directory of samples with that directory.
func (w *Writer) findOwnSamples() {
	if len(w.dirs) == 1 {
		return
	}
	for i := range w.members {
		m := &w.members[i]
		if m.flags&FirstInSample == 0 {
			continue
		}
		dir, ok := w.dirByPath[m.flags.dot().KeyPath(m.Path)]
		if ok && w.dirs[dir].flags&InSample != 0 {
			w.dirs[dir].ownSample = SampleRef(uint64(i))
			m.flags |= SharesDir
		}
	}
}

func (w *Writer) count() Counts {
	c := Counts{Members: uint64(len(w.members)), Dirs: uint64(len(w.dirs))}
	digest := xxh3.New()
	var record []byte
	for i := range w.members {
		m := &w.members[i]
		if i == 0 || m.ModTime > c.Newest {
			c.Newest = m.ModTime
		}
		if m.flags&FirstInSample != 0 {
			c.Samples++
		}
		c.Bytes += uint64(m.Size)
		if m.flags&InSample == 0 {
			c.NonSampleMembers++
			c.NonSampleBytes += uint64(m.Size)
		}
		record = append(record[:0], m.Path...)
		record = append(record, 0)
		record = binary.LittleEndian.AppendUint64(record, uint64(m.Size))
		_, _ = digest.Write(record) // a hash cannot fail
	}
	c.Digest = digest.Sum64()
	return c
}

func (w *Writer) hashNames(samples uint64) *table.Hash {
	h := table.NewHash(uint64(len(w.members)+len(w.dirs)) + samples)
	for i := 1; i < len(w.dirs); i++ {
		h.Add(NameHash(uint64(w.dirs[i].parent), w.dirs[i].name, false), uint64(DirRef(uint64(i))))
	}
	for i := range w.members {
		m := &w.members[i]
		h.Add(NameHash(uint64(m.parent), m.name, false), uint64(MemberRef(uint64(i))))
		if m.flags&FirstInSample != 0 {
			h.Add(NameHash(uint64(m.parent), m.flags.dot().Key(m.name), true), uint64(SampleRef(uint64(i))))
		}
	}
	return h
}

func (s *sharedRow) fillShared(row []uint64) {
	row[colParent] = uint64(s.parent)
	row[colNext] = uint64(s.next)
	row[colNameAt] = s.nameAt
	row[colNameSize] = uint64(len(s.name))
	row[colFlags] = uint64(s.flags)
}

func (d *dirRow) fill(row []uint64) {
	d.fillShared(row)
	row[colFirstEntry] = uint64(d.firstEntry)
	row[colOwnSample] = uint64(d.ownSample)
}

func (m *memberRow) fill(row []uint64) {
	clear(row[colHeaderChecksumAt:])
	m.fillShared(row)
	row[colOffset] = uint64(m.Offset)
	row[colSize] = uint64(m.Size)
	row[colModTime] = PackTime(m.ModTime)
	row[colNextInSample] = uint64(m.nextInSample)
	row[colHeaderBlocks] = uint64(m.HeaderBlocks)
	row[colFirstSum] = uint64(m.FirstSum)
	row[colMoreSums] = m.MoreSums
	row[colLabel] = uint64(m.Label)
	row[colMarkSize] = uint64(m.markSize)
	row[colMode] = uint64(m.Mode)
	if m.HeaderChecksum != nil {
		row[colHeaderChecksumAt] = uint64(m.HeaderChecksum.Offset)
		row[colHeaderChecksumSize] = uint64(m.HeaderChecksum.Size)
		row[colHeaderChecksum] = uint64(m.HeaderChecksum.CRC)
	}
	if m.Runs != nil {
		row[colStoredSize] = uint64(m.StoredSize)
		row[colFirstRun] = m.Runs.First
		row[colRunCount] = m.Runs.Count
	}
}
