package table

import (
	"encoding/binary"
	"unsafe"
)

// A payload is a run of tables. Each describes itself, little-endian:
//
//	| rows u64 | columns u8 | per column: base u64, width u8 | rows | 8 zeros |
//
// A field is stored as its distance from the column's base, in width bits,
// lowest bit first; a constant column takes no room. A row is whole bytes. A
// field wider than 56 bits is widened to 64 and starts on a byte, and the zeros
// at the end are slack, so that every field is read with one 8-byte load.
const (
	tableHeaderSize  = 9
	columnHeaderSize = 9
	slack            = 8
	maxShiftedWidth  = 56
)

type column struct {
	base  uint64
	mask  uint64
	at    uint16 // first byte within the row
	shift uint8
	width uint8
}

// layOut gives each column its position and returns the size of a row.
func layOut(columns []column) uint64 {
	bit := 0
	for i := range columns {
		c := &columns[i]
		if c.width > maxShiftedWidth {
			c.width = 64
			bit = (bit + 7) &^ 7
		}
		c.at = uint16(bit / 8)
		c.shift = uint8(bit % 8)
		c.mask = 1<<c.width - 1
		bit += int(c.width)
	}
	return uint64(bit+7) / 8
}

// A Table is an array of rows within a blob.
type Table struct {
	blob    *Blob
	start   uint64
	rows    uint64
	rowSize uint64
	columns []column
}

// Tables reads the headers of the blob's first tables into those given.
func (b *Blob) Tables(tables ...*Table) {
	off := uint64(0)
	for _, t := range tables {
		head := b.bytes(off, tableHeaderSize)
		off += tableHeaderSize
		*t = Table{blob: b, rows: binary.LittleEndian.Uint64(head), columns: make([]column, head[8])}
		for i := range t.columns {
			head := b.bytes(off, columnHeaderSize)
			off += columnHeaderSize
			t.columns[i] = column{base: binary.LittleEndian.Uint64(head), width: head[8]}
		}
		t.start = off
		t.rowSize = layOut(t.columns)
		Require(t.rowSize == 0 || t.rows <= uint64(len(b.payload))/t.rowSize, errOutsideBlob)
		off += t.rows*t.rowSize + slack
	}
}

// Len returns the number of rows.
func (t *Table) Len() uint64 { return t.rows }

// IsZero reports whether a column is 0 in every row. It reads no row.
func (t *Table) IsZero(col int) bool {
	return col >= len(t.columns) || t.columns[col].base == 0 && t.columns[col].width == 0
}

// Row returns row i.
func (t *Table) Row(i uint64) Row {
	return Row{t, t.blob.bytes(t.byteRange(i, 1, slack))}
}

// Text returns n rows of a table that was written by Builder.Text. The string
// aliases the blob: clone it if it is to outlive the operation.
func (t *Table) Text(first, n uint64) string {
	if n == 0 {
		return "" // the table may be one that its blob is too old to have
	}
	return alias(t.blob.bytes(t.byteRange(first, n, 0)))
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// byteRange returns where rows are in the blob.
func (t *Table) byteRange(first, n, extra uint64) (off, size uint64) {
	Require(first <= t.rows && n <= t.rows-first, "a reference points outside its table")
	return t.start + first*t.rowSize, n*t.rowSize + extra
}

// A Cursor is for one operation that reads neighbouring rows. It does not check
// again the pages that it checked last.
type Cursor struct {
	blob       *Blob
	start, end uint64
}

// Row is like t.Row.
func (c *Cursor) Row(t *Table, i uint64) Row { return Row{t, c.bytes(t, i, 1, slack)} }

// Text is like t.Text.
func (c *Cursor) Text(t *Table, first, n uint64) string { return alias(c.bytes(t, first, n, 0)) }

func (c *Cursor) bytes(t *Table, first, n, extra uint64) []byte {
	off, size := t.byteRange(first, n, extra)
	if c.blob != t.blob || off < c.start || off > c.end || size > c.end-off {
		t.blob.bytes(off, size)
		*c = Cursor{t.blob, off &^ (pageSize - 1), (off + size + pageSize - 1) &^ (pageSize - 1)}
	}
	return t.blob.payload[off : off+size]
}

// A Row is one row of a table, already checked.
type Row struct {
	table *Table
	data  []byte
}

// Get returns a field. A column that the writer did not know reads as zero.
func (r Row) Get(col int) uint64 {
	if col >= len(r.table.columns) {
		return 0
	}
	c := &r.table.columns[col]
	return c.base + binary.LittleEndian.Uint64(r.data[c.at:])>>c.shift&c.mask
}
