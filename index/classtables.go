package index

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"shardfs/index/internal/table"
)

func (c *classifier) encode() (blob []byte, id uint64) {
	// byClass has the picks' numbers by class, and within one in member order.
	firsts := make([]uint64, len(c.names)+1)
	for _, p := range c.picks {
		firsts[p.class+1]++
	}
	for i := range c.names {
		firsts[i+1] += firsts[i]
	}
	byClass, next := make([]int, len(c.picks)), slices.Clone(firsts)
	for i, p := range c.picks {
		byClass[next[p.class]] = i
		next[p.class]++
	}
	slots, classSlots := newSlotSet(uint64(len(c.picks))), newSlotSet(uint64(len(c.names)))
	ranks, nameAt := make([]uint64, len(c.names)), make([]uint64, len(c.names))
	var text []byte
	position := uint64(0)
	for rank, class := range SortedAsPython(c.names) {
		if !c.whole {
			ranks[class] = uint64(rank) + 1
		}
		nameAt[class], text = uint64(len(text)), append(text, c.names[class]...)
		classSlots.add(slotHash(0, c.names[class], false), rowPlace(uint64(class)))
		picks := byClass[firsts[class]:firsts[class+1]]
		for _, i := range SortedAsPython(c.nameFiles(picks, firsts[class], slots)) {
			c.picks[picks[i]].position = position
			position++
		}
	}

	var b table.Builder
	b.Table(len(c.names), classColumns, func(i int, row []uint64) {
		row[colClassNameAt], row[colClassNameSize], row[colClassRank] = nameAt[i], uint64(len(c.names[i])), ranks[i]
		row[colFirstPick], row[colEndPick] = firsts[i], firsts[i+1]
	})
	classSlots.write(&b)
	b.Table(len(byClass), pickColumns, func(i int, row []uint64) {
		p := &c.picks[byClass[i]]
		row[colPickShard], row[colPickMember], row[colPickRepeat] = uint64(p.at.shard()), p.at.ref().number(), uint64(p.repeat)
	})
	slots.write(&b)
	b.Table(len(c.picks), orderColumns, func(i int, row []uint64) {
		p := &c.picks[i]
		row[colPickShard], row[colPickMember], row[colClass], row[colPosition] = uint64(p.at.shard()), p.at.ref().number(), uint64(p.class), p.position
	})
	b.Table(len(c.roles), 1, func(i int, row []uint64) { row[0] = uint64(c.roles[i]) })
	b.Text(text)
	return b.Finish()
}

var imageExtensions = []string{".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"}

// IsImage reports whether torchvision's ImageFolder takes a file of this name.
func IsImage(name string) bool {
	return slices.Contains(imageExtensions, strings.ToLower(path.Ext(name)))
}

// TypesOf has one in common for the lower-case extensions of files that may be samples of
// their own, merged by a dot in their names: jpg and v2.jpg, or v1.jpg and v2.png, but not jpg and seg.png.
func TypesOf(extension string) []string {
	ending := path.Ext("." + extension)
	if len(ending) <= len(extension) && IsImage(ending) {
		return []string{ending, "an image with a dot"}
	}
	return []string{ending}
}

// nameFiles gives each pick of one class a name of its own. Their rows start at first.
func (c *classifier) nameFiles(picks []int, first uint64, slots slotSet) []string {
	names := make([]string, len(picks))
	for i, number := range picks {
		p := &c.picks[number]
		s := c.sections[p.at.shard()]
		row := s.row(p.at.ref())
		for ; ; p.repeat++ {
			name := flatName(dotOf(row).withMark(s.path(row), c.markOf(p.at)+numberMark(uint64(p.repeat)+1)))
			hash := slotHash(uint64(p.class)+1, name, false)
			if slots.find(hash, func(at place) bool { return at.row()-first < uint64(i) && names[at.row()-first] == name }) == 0 {
				names[i] = name
				slots.add(hash, rowPlace(first+uint64(i)))
				break
			}
			if p.repeat == 0 {
				c.notes.add(noteFlatNameTaken, quoted(name))
			}
		}
		if !IsImage(names[i]) {
			c.notes.add(noteNotImages, func() string { return strconv.Quote(c.names[p.class] + "/" + names[i]) })
		}
	}
	return names
}

// SortedAsPython returns the indexes of file names in the order that Python sorts
// them: by code point, with a byte that is not UTF-8 as a surrogate.
func SortedAsPython(names []string) []int {
	compare := strings.Compare
	if slices.ContainsFunc(names, func(name string) bool { return !utf8.ValidString(name) }) {
		compare = func(a, b string) int {
			for a != "" && b != "" {
				x, m := pythonRune(a)
				y, n := pythonRune(b)
				if a, b = a[m:], b[n:]; x != y {
					return cmp.Compare(x, y)
				}
			}
			return cmp.Compare(len(a), len(b))
		}
	}
	order := make([]int, len(names))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return compare(names[a], names[b]) })
	return order
}

func pythonRune(s string) (r rune, size int) {
	if r, size = utf8.DecodeRuneInString(s); r == utf8.RuneError && size == 1 {
		r = 0xdc00 + rune(s[0])
	}
	return r, size
}
