package section

import (
	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/table"
)

// Columns that members and dirs share. Column numbers are stored: add to the end.
const (
	colParent = iota // a row of dirs
	colNext          // ref of the next entry in the same directory
	colNameAt
	colNameSize
	colFlags
	sharedColumns
)

// Further columns of members.
const (
	colOffset = sharedColumns + iota // of the data in the shard; of a symlink's target in text
	colSize
	colModTime
	colNextInSample // distance to the next member of the sample; 0 for the last
	colHeaderBlocks // of header before the data
	colFirstSum     // of the headers and the first chunk
	colMoreSums     // first row in sums
	colHeaderChecksumAt
	colHeaderChecksumSize
	colHeaderChecksum
	colLabel      // a labels.Ref
	colStoredSize // of a member that is sparse or generated
	colFirstRun
	colRunCount
	colMarkSize // of the ~N marks in its name
	colMode     // the permission bits in its header
	memberColumns
)

// Further columns of dirs.
const (
	colFirstEntry = sharedColumns + iota // a ref
	colOwnSample                         // ref of the sample whose key is this directory's path
	dirColumns
)

// Flags describe a member or a directory.
type Flags uint16

// These bits are stored.
const (
	InSample      Flags = 1 << iota // a member is in a sample; a directory has samples below it
	FirstInSample                   // the first member of its sample
	Executable
	Symlink
	SharesDir // a first member whose sample is some directory's OwnSample
	KeyedByLastDot
	Sparse
	Generated // its bytes are made from stored ones whenever it is read, as a record's JSON is
	Dangling  // a symlink that leads to nothing in its shard
	FromLink  // it is a link in the shard, and has an Extra
)

// If returns the flags if the condition holds, and otherwise none.
func (f Flags) If(condition bool) Flags {
	if condition {
		return f
	}
	return 0
}

func (f Flags) dot() names.KeyDot { return f&KeyedByLastDot != 0 }

// A Ref names a member, a directory or a sample of one section. Its low two bits say which,
// and the rest is a row number. A sample has the row of its first member. Zero is none.
type Ref uint32

const (
	memberKind Ref = 1 + iota
	dirKind
	sampleKind
	kindMask = 3
)

// MemberRef returns the ref of a member.
func MemberRef(number uint64) Ref { return Ref(number<<2) | memberKind }

// DirRef returns the ref of a directory.
func DirRef(number uint64) Ref { return Ref(number<<2) | dirKind }

// SampleRef returns the ref of the sample that starts with the given member.
func SampleRef(first uint64) Ref { return Ref(first<<2) | sampleKind }

// IsMember reports whether r names a member.
func (r Ref) IsMember() bool { return r&kindMask == memberKind }

// IsDir reports whether r names a directory.
func (r Ref) IsDir() bool { return r&kindMask == dirKind }

// IsSample reports whether r names a sample.
func (r Ref) IsSample() bool { return r&kindMask == sampleKind }

// Number returns the row number.
func (r Ref) Number() uint64 { return uint64(r >> 2) }

// In adds the shard to a ref.
func (r Ref) In(shard int) GlobalRef { return GlobalRef(shard)<<32 | GlobalRef(r) }

// A GlobalRef is a Ref together with the number of its shard.
type GlobalRef uint64

// Shard returns the number of the shard.
func (g GlobalRef) Shard() int { return int(g >> 32) }

// Ref returns the ref within the shard.
func (g GlobalRef) Ref() Ref { return Ref(g) }

// Number returns the row number within the shard.
func (g GlobalRef) Number() uint64 { return Ref(g).Number() }

// PackTime maps a time to the unsigned number that is stored. It keeps the order of times.
func PackTime(nanoseconds int64) uint64 { return uint64(nanoseconds) ^ 1<<63 }

// UnpackTime is the inverse of PackTime.
func UnpackTime(stored uint64) int64 { return int64(stored ^ 1<<63) }

// A Row is a member or a directory. Parent and Has apply to both, and the rest to members.
type Row struct{ fields table.Row }

// Parent returns the number of the directory that holds the entry.
func (r Row) Parent() uint64 { return r.fields.Get(colParent) }

// Flags returns all the entry's flags.
func (r Row) Flags() Flags { return Flags(r.fields.Get(colFlags)) }

// Has reports whether the entry has any of the flags.
func (r Row) Has(flags Flags) bool { return Flags(r.fields.Get(colFlags))&flags != 0 }

// Dot says where the member's key ends.
func (r Row) Dot() names.KeyDot { return r.Flags().dot() }

// Offset returns where the member's data starts in the shard's decoded content.
func (r Row) Offset() int64 { return r.position(colOffset) }

// Size returns the size that the member shows.
func (r Row) Size() int64 { return r.position(colSize) }

// StoredSize returns the size of the member's data in the shard.
func (r Row) StoredSize() int64 {
	if r.Has(Sparse | Generated) {
		return r.position(colStoredSize)
	}
	return r.Size()
}

func (r Row) position(col int) int64 { return position(r.fields.Get(col)) }

// position checks a stored offset or size, so that adding two cannot overflow.
func position(v uint64) int64 {
	table.Require(v < 1<<62, errImpossibleSize)
	return int64(v)
}

// ModTime returns the member's time in nanoseconds since 1970.
func (r Row) ModTime() int64 { return UnpackTime(r.fields.Get(colModTime)) }

// Mode returns the member's permission bits. It is 0 before revision 3.
func (r Row) Mode() uint16 { return uint16(r.fields.Get(colMode)) }

// NextInSample returns how many rows on the sample's next member is, or 0 for the last.
func (r Row) NextInSample() uint64 { return r.fields.Get(colNextInSample) }

// Label returns what label the member gives its sample.
func (r Row) Label() labels.Ref { return labels.Ref(r.fields.Get(colLabel)) }

// Bounds returns the range of the shard that a read of the member may need: its data, and
// its headers if they have a checksum.
func (r Row) Bounds() (start, end int64) {
	offset := r.Offset()
	blocks := r.fields.Get(colHeaderBlocks)
	table.Require(blocks <= uint64(min(offset, MaxHeaderSize))/BlockSize, errImpossibleSize)
	return offset - int64(blocks)*BlockSize, offset + r.StoredSize()
}

// HeaderChecksum returns Member.HeaderChecksum. Its size is 0 if the member has none.
func (r Row) HeaderChecksum() Checksum {
	size := r.fields.Get(colHeaderChecksumSize)
	table.Require(size <= MaxHeaderSize, errImpossibleSize)
	return Checksum{r.position(colHeaderChecksumAt), int64(size), uint32(r.fields.Get(colHeaderChecksum))}
}
