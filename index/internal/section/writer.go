package section

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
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

// MoveTo replaces all that the member points to by copies in an arena.
func (m *Member) MoveTo(arena *scratch.Arena) {
	m.Path = arena.String(m.Path)
	m.Runs = scratch.Copy(arena, m.Runs)
	m.HeaderChecksum = scratch.Copy(arena, m.HeaderChecksum)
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
	Sums      *scratch.List[uint32]
	Runs      *scratch.List[Run]
	Labels    *scratch.List[string]
	StreamMap []byte
}

// NewLists returns empty lists.
func NewLists(arena *scratch.Arena) Lists {
	return Lists{Sums: scratch.NewList[uint32](arena), Runs: scratch.NewList[Run](arena), Labels: scratch.NewList[string](arena)}
}

// A Writer arranges members into directories, and encodes them as a section.
type Writer struct {
	arena   *scratch.Arena
	members *scratch.List[memberRow]
	dirs    *scratch.Map[dirRow] // by path
	extras  *scratch.List[extraRow]
	text    *scratch.List[byte]

	counts Counts
	digest *xxh3.Hasher
	record []byte // reused for what the digest takes of each member
}

// sharedRow holds the columns that members and dirs share.
type sharedRow struct {
	nameAt   uint64
	nameSize uint32
	parent   uint32
	next     Ref
	flags    Flags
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

// NewWriter returns an empty writer, which works in an arena.
func NewWriter(arena *scratch.Arena) *Writer {
	w := &Writer{
		arena:   arena,
		members: scratch.NewList[memberRow](arena),
		dirs:    scratch.NewMap[dirRow](arena),
		extras:  scratch.NewList[extraRow](arena),
		text:    scratch.NewList[byte](arena),
		digest:  xxh3.New(),
	}
	w.dirs.Add(scratch.Key{}) // the root
	return w
}

func (w *Writer) dir(number uint64) *dirRow {
	_, row := w.dirs.At(int(number))
	return row
}

// Add appends a member, which must lie in the arena, and returns its number. The caller gives the flags
// that the content does not show, and the size of the ~N marks in the member's name.
func (w *Writer) Add(m *Member, flags Flags, markSize uint8) uint32 {
	number := uint32(w.members.Len())
	dirPath, name := names.Split(m.Path)
	row := w.appendToDir(w.makeDir(dirPath), name, MemberRef(uint64(number)))
	row.flags = flags | Executable.If(m.Mode&0o111 != 0) | Generated.If(m.Generated) | Sparse.If(m.Runs != nil && !m.Generated)
	if flags&InSample != 0 {
		for dir := w.dir(uint64(row.parent)); dir.flags&InSample == 0; dir = w.dir(uint64(dir.parent)) {
			dir.flags |= InSample
		}
	}
	w.count(w.members.Append(memberRow{sharedRow: row, Member: m, markSize: markSize}))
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
func (w *Writer) SetNextInSample(member, next uint32) {
	w.members.At(int(member)).nextInSample = next - member
}

func (w *Writer) addText(text string) (offset uint64) {
	offset = uint64(w.text.Len())
	scratch.AppendText(w.text, text)
	return offset
}

// makeDir returns the number of a directory. It adds the directory and its parents if they are new.
func (w *Writer) makeDir(path string) uint32 {
	key := scratch.Key{Name: path}
	if known := w.dirs.Number(key); known >= 0 {
		return uint32(known)
	}
	parentPath, name := names.Split(path)
	parent := w.makeDir(parentPath)
	number := uint32(w.dirs.Len())
	row, _ := w.dirs.Add(key)
	row.sharedRow = w.appendToDir(parent, name, DirRef(uint64(number)))
	return number
}

// appendToDir puts a new entry last in a directory, and returns the start of its row.
func (w *Writer) appendToDir(parent uint32, name string, entry Ref) sharedRow {
	dir := w.dir(uint64(parent))
	switch {
	case dir.lastEntry.IsMember():
		w.members.At(int(dir.lastEntry.Number())).next = entry
	case dir.lastEntry.IsDir():
		w.dir(dir.lastEntry.Number()).next = entry
	default:
		dir.firstEntry = entry
	}
	dir.lastEntry = entry
	return sharedRow{parent: parent, nameSize: uint32(len(name)), nameAt: w.addText(name)}
}

func (w *Writer) count(m *memberRow) {
	c := &w.counts
	if c.Members == 0 || m.ModTime > c.Newest {
		c.Newest = m.ModTime
	}
	c.Members++
	if m.flags&FirstInSample != 0 {
		c.Samples++
	}
	c.Bytes += uint64(m.Size)
	if m.flags&InSample == 0 {
		c.NonSampleMembers++
		c.NonSampleBytes += uint64(m.Size)
	}
	w.record = append(w.record[:0], m.Path...)
	w.record = append(w.record, 0)
	w.record = binary.LittleEndian.AppendUint64(w.record, uint64(m.Size))
	_, _ = w.digest.Write(w.record) // a hash cannot fail
}

// Finish returns the section's blob, which lies in the arena, the blob's ID, and what the catalog says of the section.
func (w *Writer) Finish(lists Lists) (data []byte, id uint64, counts Counts) {
	w.counts.Dirs = uint64(w.dirs.Len())
	w.counts.Digest = w.digest.Sum64()
	byName := w.hashNames()
	labelAt := scratch.Make[uint64](w.arena, lists.Labels.Len())
	for i, text := range lists.Labels.All() {
		labelAt[i] = w.addText(*text)
	}
	var b table.Builder
	b.Table(w.members.Len(), memberColumns, func(i int, row []uint64) { w.members.At(i).fill(row) })
	b.Table(w.dirs.Len(), dirColumns, func(i int, row []uint64) { w.dir(uint64(i)).fill(row) })
	b.Hash(byName)
	b.Table(lists.Sums.Len(), 1, func(i int, row []uint64) { row[0] = uint64(*lists.Sums.At(i)) })
	b.Text(w.text.Parts()...)
	b.Table(lists.Runs.Len(), 3, func(i int, row []uint64) {
		run := lists.Runs.At(i)
		row[0] = uint64(run.Offset)
		row[1] = uint64(run.Size)
		row[2] = uint64(run.StoredOffset)
	})
	b.Table(len(labelAt), 2, func(i int, row []uint64) {
		row[0] = labelAt[i]
		row[1] = uint64(len(*lists.Labels.At(i)))
	})
	b.Text(lists.StreamMap)
	b.Column(listCheckpoints(w.members.Len(), func(i int) bool { return w.members.At(i).flags&FirstInSample != 0 }))
	b.Table(w.extras.Len(), extraColumns, func(i int, row []uint64) { w.extras.At(i).fill(row) })
	data, id = b.Finish(w.arena)
	return data, id, w.counts
}

// hashNames returns the table that finds names and keys. On its way through the samples it calls linkOwnSample.
func (w *Writer) hashNames() *table.Hash {
	h := table.NewHash(w.arena, w.counts.Members+w.counts.Dirs+w.counts.Samples)
	for i := 1; i < w.dirs.Len(); i++ {
		path, dir := w.dirs.At(i)
		_, name := names.Split(path.Name)
		h.Add(NameHash(uint64(dir.parent), name, false), uint64(DirRef(uint64(i))))
	}
	for i, m := range w.members.All() {
		_, name := names.Split(m.Path)
		h.Add(NameHash(uint64(m.parent), name, false), uint64(MemberRef(uint64(i))))
		if m.flags&FirstInSample != 0 {
			h.Add(NameHash(uint64(m.parent), m.flags.dot().Key(name), true), uint64(SampleRef(uint64(i))))
			w.linkOwnSample(m, uint64(i))
		}
	}
	return h
}

// linkOwnSample links a sample whose key is also a directory of samples with that directory.
func (w *Writer) linkOwnSample(first *memberRow, number uint64) {
	dir := w.dirs.Get(scratch.Key{Name: first.flags.dot().KeyPath(first.Path)})
	if dir != nil && dir.flags&InSample != 0 {
		dir.ownSample = SampleRef(number)
		first.flags |= SharesDir
	}
}

func (s *sharedRow) fillShared(row []uint64) {
	row[colParent] = uint64(s.parent)
	row[colNext] = uint64(s.next)
	row[colNameAt] = s.nameAt
	row[colNameSize] = uint64(s.nameSize)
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
