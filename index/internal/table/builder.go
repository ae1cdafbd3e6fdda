package table

import (
	"encoding/binary"
	"math"
	"math/bits"

	"shardfs/index/internal/scratch"
)

// A Builder writes tables, one after another, into a blob. What it is given must stay unchanged until Finish.
type Builder struct {
	tables []pendingTable
	size   int
}

type pendingTable struct {
	header []byte
	size   int               // of the rows and the slack
	write  func(rows []byte) // is given that many zeros
}

func (b *Builder) add(rows int, columns []column, write func([]byte)) {
	t := pendingTable{header: header(rows, columns), size: rows*int(layOut(columns)) + slack, write: write}
	b.tables = append(b.tables, t)
	b.size += len(t.header) + t.size
}

// Table appends a table. It calls fill twice for each row, first to learn how
// wide the columns must be; fill sets every field of the row that it is given.
func (b *Builder) Table(rows, cols int, fill func(i int, row []uint64)) {
	row := make([]uint64, cols)
	columns := measure(rows, row, fill)
	rowSize := int(layOut(columns))
	b.add(rows, columns, func(out []byte) {
		if rowSize == 0 {
			return
		}
		for i := range rows {
			fill(i, row)
			pack(out[i*rowSize:], columns, row)
		}
	})
}

func pack(out []byte, columns []column, row []uint64) {
	for col := range columns {
		c := &columns[col]
		if c.width > 0 {
			word := out[c.at:]
			binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|(row[col]-c.base)<<c.shift)
		}
	}
}

// measure finds the narrowest columns that hold all the rows.
func measure(rows int, row []uint64, fill func(int, []uint64)) []column {
	columns := make([]column, len(row))
	if rows == 0 {
		return columns
	}
	highest := make([]uint64, len(row))
	for col := range columns {
		columns[col].base = math.MaxUint64
	}
	for i := range rows {
		fill(i, row)
		for col, v := range row {
			columns[col].base = min(columns[col].base, v)
			highest[col] = max(highest[col], v)
		}
	}
	for col := range columns {
		columns[col].width = uint8(bits.Len64(highest[col] - columns[col].base))
	}
	return columns
}

// Column appends a table of one column.
func (b *Builder) Column(values []uint32) {
	b.Table(len(values), 1, func(i int, row []uint64) { row[0] = uint64(values[i]) })
}

// Text appends a table whose rows are the bytes of the parts.
func (b *Builder) Text(parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	b.add(size, []column{{width: 8}}, func(out []byte) {
		for _, part := range parts {
			out = out[copy(out, part):]
		}
	})
}

func header(rows int, columns []column) []byte {
	out := binary.LittleEndian.AppendUint64(nil, uint64(rows))
	out = append(out, uint8(len(columns)))
	for _, c := range columns {
		out = binary.LittleEndian.AppendUint64(out, c.base)
		out = append(out, c.width)
	}
	return out
}

// Finish returns the blob, which lies in the arena, and its ID, which is a hash of its content.
func (b *Builder) Finish(arena *scratch.Arena) (data []byte, id uint64) {
	pages := (b.size + pageSize - 1) / pageSize
	data = scratch.Make[byte](arena, pages*(pageSize+sumSize))
	rest := data
	for _, t := range b.tables {
		rest = rest[copy(rest, t.header):]
		t.write(rest[:t.size])
		rest = rest[t.size:]
	}
	return data, seal(data[:pages*pageSize], data[pages*pageSize:])
}
