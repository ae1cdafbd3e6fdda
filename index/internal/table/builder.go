package table

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A Builder writes tables, one after another, into a blob.
type Builder struct {
	payload []byte
}

// Table appends a table. It calls fill twice for each row, first to learn how
// wide the columns must be; fill sets every field of the row that it is given.
func (b *Builder) Table(rows, cols int, fill func(i int, row []uint64)) {
	row := make([]uint64, cols)
	columns := measure(rows, row, fill)
	rowSize := int(layOut(columns))
	b.header(rows, columns)

	start := len(b.payload)
	b.payload = append(b.payload, make([]byte, rows*rowSize+slack)...)
	if rowSize == 0 {
		return
	}
	for i := range rows {
		fill(i, row)
		data := b.payload[start+i*rowSize:]
		for col := range columns {
			c := &columns[col]
			if c.width > 0 {
				word := data[c.at:]
				binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|(row[col]-c.base)<<c.shift)
			}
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

// Text appends a table whose rows are single bytes.
func (b *Builder) Text(text []byte) {
	b.header(len(text), []column{{width: 8}})
	b.payload = append(b.payload, text...)
	b.payload = append(b.payload, make([]byte, slack)...)
}

func (b *Builder) header(rows int, columns []column) {
	b.payload = binary.LittleEndian.AppendUint64(b.payload, uint64(rows))
	b.payload = append(b.payload, uint8(len(columns)))
	for _, c := range columns {
		b.payload = binary.LittleEndian.AppendUint64(b.payload, c.base)
		b.payload = append(b.payload, c.width)
	}
}

// Finish returns the blob and its ID, which is a hash of its content.
func (b *Builder) Finish() (data []byte, id uint64) {
	return seal(b.payload)
}
