package table

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"shardfs/index/internal/scratch"
)

// content is what the tests store: a table, a text, and the table again, so that
// each kind is also read from behind the other.
type content struct {
	cols int
	rows [][]uint64
	text []byte
}

// randomContent fills each column to its width, from a random base.
func randomContent(r *rand.Rand, rows int, widths ...int) content {
	c := content{cols: len(widths), rows: make([][]uint64, rows)}
	for _, width := range widths {
		span := uint64(1)<<width - 1
		base := min(r.Uint64()>>r.IntN(64), math.MaxUint64-span)
		for i := range c.rows {
			c.rows[i] = append(c.rows[i], base+[]uint64{0, span, r.Uint64() & span}[min(i, 2)])
		}
	}
	for range r.IntN(3 * pageSize) {
		c.text = append(c.text, byte(r.Uint32()))
	}
	return c
}

func (c content) build() (data []byte, id uint64) {
	var b Builder
	fill := func(i int, row []uint64) { copy(row, c.rows[i]) }
	b.Table(len(c.rows), c.cols, fill)
	b.Text(c.text)
	b.Table(len(c.rows), c.cols, fill)
	return b.Finish(scratch.New(""))
}

// check reads everything, and fails at the first value that is wrong.
func (c content) check(t *testing.T, b *Blob) {
	t.Helper()
	var first, text, last Table
	b.Tables(&first, &text, &last)
	for _, table := range []*Table{&first, &last} {
		if table.Len() != uint64(len(c.rows)) {
			t.Fatalf("%d rows, want %d", table.Len(), len(c.rows))
		}
		for i, row := range c.rows {
			for col, want := range row {
				if got := table.Row(uint64(i)).Get(col); got != want {
					t.Fatalf("row %d, column %d of %+v is %#x, want %#x", i, col, table.columns, got, want)
				}
			}
		}
	}
	half := text.Len() / 2
	if got := text.Text(0, half) + text.Text(half, text.Len()-half); got != string(c.text) {
		t.Fatalf("text is %q, want %q", got, c.text)
	}
}

func panicsWithDamage(read func()) (is bool) {
	defer func() { _, is = recover().(Damage) }()
	read()
	return false
}

func TestEveryWidthReadsBackAtEveryBitPosition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for width := range 65 {
		for before := range 8 {
			c := randomContent(r, 5, before, width, 3)
			c.check(t, Open(c.build()))
		}
	}
}

func TestRandomTablesReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		widths := make([]int, r.IntN(12))
		for i := range widths {
			widths[i] = r.IntN(65) * min(r.IntN(4), 1)
		}
		c := randomContent(r, r.IntN(40), widths...)
		c.check(t, Open(c.build()))
		c.check(t, Open(c.build()).Verified())
	}
}

func TestConstantColumnsTakeNoRoom(t *testing.T) {
	var b Builder
	b.Table(10_000, 2, func(_ int, row []uint64) { row[0], row[1] = 7, math.MaxUint64 })
	if data, _ := b.Finish(scratch.New("")); len(data) > pageSize+sumSize {
		t.Errorf("the blob takes %d bytes, want one page", len(data))
	}
}

func TestAColumnThatTheWriterDidNotKnowReadsAsZero(t *testing.T) {
	var table Table
	Open(content{cols: 1, rows: [][]uint64{{5}, {6}}}.build()).Tables(&table)
	if got := table.Row(1).Get(1); got != 0 {
		t.Errorf("got %d", got)
	}
}

func TestAReferenceOutsideATableIsDamage(t *testing.T) {
	var table, text Table
	Open(content{cols: 1, rows: [][]uint64{{5}, {6}}, text: []byte("abc")}.build()).Tables(&table, &text)
	for name, read := range map[string]func(){
		"the row after the last":     func() { table.Row(2) },
		"a row that wraps around":    func() { table.Row(math.MaxUint64) },
		"text that ends too late":    func() { text.Text(1, 3) },
		"a length that wraps around": func() { text.Text(2, math.MaxUint64) },
	} {
		if !panicsWithDamage(read) {
			t.Errorf("%s is not reported as damage", name)
		}
	}
}

func TestChangedBytesAreDamageAndNeverAWrongValue(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	c := randomContent(r, 20, 13, 0, 64, 41)
	sound, id := c.build()
	pages := len(sound) / (pageSize + sumSize)
	wantDamage := func(data []byte, what string, at int) {
		t.Helper()
		b := Open(data, id)
		if !panicsWithDamage(func() { c.check(t, b) }) || !panicsWithDamage(func() { c.check(t, b.Verified()) }) {
			t.Fatalf("%s %d goes unnoticed", what, at)
		}
	}
	for bit := range 8 * len(sound) {
		data := slices.Clone(sound)
		data[bit/8] ^= 1 << (bit % 8)
		wantDamage(data, "a flip of bit", bit)
	}
	for size := range sound {
		wantDamage(sound[:size], "a cut at byte", size)
	}

	other := c
	other.text = bytes.Repeat([]byte("x"), len(c.text))
	foreign, _ := other.build()
	transplant := func(data []byte, to int, source []byte, from int) []byte {
		data = slices.Clone(data)
		copy(data[to*pageSize:], source[from*pageSize:][:pageSize])
		copy(data[pages*pageSize+to*sumSize:], source[pages*pageSize+from*sumSize:][:sumSize])
		return data
	}
	for i := range pages {
		wantDamage(transplant(sound, i, foreign, i), "another blob's page and sum at page", i)
		for j := range i {
			wantDamage(transplant(transplant(sound, i, sound, j), j, sound, i), "a swap, with the sums, of page", i)
		}
	}
}

func TestDamageIsFoundInAPageThatWasSoundAtItsLastUse(t *testing.T) {
	c := randomContent(rand.New(rand.NewPCG(4, 4)), 100, 64)
	data, id := c.build()
	b := Open(data, id)
	c.check(t, b)
	data[pageSize]++
	if !panicsWithDamage(func() { c.check(t, b) }) {
		t.Error("the change goes unnoticed")
	}
}

func TestACursorNeverReturnsADamagedRow(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	c := randomContent(r, 200, 64, 9)
	sound, id := c.build()
	for at := pageSize; at < 200*10; at++ {
		data := slices.Clone(sound)
		data[at]++
		var table Table
		var cursor Cursor
		Open(data, id).Tables(&table)
		if !panicsWithDamage(func() {
			for i, row := range c.rows {
				if got := cursor.Row(&table, uint64(i)); got.Get(0) != row[0] || got.Get(1) != row[1] {
					t.Fatalf("with byte %d changed, row %d is wrong", at, i)
				}
			}
		}) {
			t.Fatalf("a change of byte %d goes unnoticed", at)
		}
	}
}
