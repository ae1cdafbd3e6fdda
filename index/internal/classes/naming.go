package classes

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// maxNameSize is what most filesystems allow, so that a copy of the tree works.
const maxNameSize = 255

// FileName returns the name that a member has in its class: its path as one name, with the mark
// that it has in files/ and a further ~N mark if repeat is not 0. A name that is too long keeps
// its extension, by which loaders know it.
func FileName(s *section.Section, row section.Row, filesMark string, repeat uint64) string {
	const maxExtension = 32
	p := row.Dot().WithMark(s.Path(row), filesMark+names.NumberMark(repeat+1))
	name := strings.ReplaceAll(p, "/", "~")
	if len(name) <= maxNameSize {
		return name
	}
	extension := path.Ext(p)
	if len(extension) > maxExtension {
		extension = ""
	}
	return names.Shorten(name, maxNameSize-len(extension)) + extension
}

// unsafeInLabel includes a % that could be taken for one of the escapes.
var unsafeInLabel = regexp.MustCompile(`^\.|[/\x00-\x1f\x7f]|%(?:[01][0-9A-F]|2[5EF]|7F)`)

// DirName turns a label into the name of a directory.
func DirName(label string) string {
	escape := func(unsafe string) string { return fmt.Sprintf("%%%02X%s", unsafe[0], unsafe[1:]) }
	return names.Shorten(unsafeInLabel.ReplaceAllStringFunc(label, escape), maxNameSize)
}

// floatLabel matches whole numbers as pandas and NumPy write them.
var floatLabel = regexp.MustCompile(`^\d+\.\d+(e\+\d\d)?$`)

// asWholeNumber returns the digits of a label that is a whole number.
func asWholeNumber(label string) (digits string, ok bool) {
	n, err := strconv.ParseFloat(label, 64)
	if err == nil && floatLabel.MatchString(label) && n == float64(int32(n)) {
		return strconv.Itoa(int(n)), true
	}
	return label, strings.Trim(label, "0123456789") == ""
}

// nameOf returns the name that a sample's label has in the list for its shard. It returns the
// label if there is no list, or if that is no number.
func (b *builder) nameOf(s *sample, label string) (string, error) {
	if b.config.Names == nil {
		return label, nil
	}
	if b.namesShard != s.info {
		b.namesShard = s.info
		b.names = b.config.Names(cmp.Or(s.info.Outer, s.info.Name))
	}
	digits, isNumber := asWholeNumber(label)
	number, err := strconv.Atoi(digits)
	switch {
	case b.names == nil || !isNumber:
		return label, nil
	case err != nil || number >= len(b.names) || b.names[number] == "":
		return "", fmt.Errorf("%s has the label %s, which has no name: the list of class names ends at %d, or leaves it out",
			s, label, len(b.names)-1)
	}
	return b.names[number], nil
}

// nameClasses turns the labels into the names of directories.
func (b *builder) nameClasses() {
	if b.config.Names == nil { // a name stays as it was given, even if it is a number
		b.padNumbers()
	}
	for i, label := range b.classNames {
		b.classNames[i] = DirName(label)
	}
}

// padNumbers acts only if all labels are whole numbers.
func (b *builder) padNumbers() {
	var numbers, others []string
	for _, label := range b.classNames {
		digits, ok := asWholeNumber(label)
		if ok {
			numbers = append(numbers, digits)
		} else {
			others = append(others, label)
		}
	}
	if len(others) == 0 {
		b.allNumbers = true
		b.nameByNumber(numbers)
	} else if len(others) <= len(b.classNames)/2 {
		b.catalog.Warnings[warning.LabelNotNumber] = warning.Tally{Count: uint64(len(others)), Example: strconv.Quote(others[0])}
	}
}

// nameByNumber pads the classes' numbers to one width, which makes one class of 7, 07 and 7.0.
func (b *builder) nameByNumber(numbers []string) {
	width := len(slices.MaxFunc(numbers, func(x, y string) int { return len(x) - len(y) }))
	pad := func(number string) string { return strings.Repeat("0", max(width-len(number), 0)) + number }
	b.classNames = nil
	b.classByName = map[string]uint32{}
	renumbered := make([]uint32, len(numbers))
	for i, number := range numbers {
		renumbered[i] = b.classOf(pad(number))
	}
	for _, f := range b.files.All() {
		f.class = renumbered[f.class]
	}
	for n := range b.classNames {
		_, used := b.classByName[pad(strconv.Itoa(n))]
		if !used {
			b.catalog.Warnings.Add(warning.LabelGap, func() string { return "no sample has the label " + strconv.Itoa(n) })
			break
		}
	}
}
