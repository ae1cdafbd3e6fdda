package index

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// A classifier builds the tables of classes, once a merger has named the members.
type classifier struct {
	*merger
	labels Labels
	main   []string

	names []string // of the classes, in the order that they first come up
	picks []pick
	roles []uint32
	whole bool // all labels are whole numbers
}

// A pick is the member that a class shows for one sample.
type pick struct {
	at            place
	position      uint64
	class, repeat uint32
}

const maxExamples = 3

// classify returns no blob if no sample has a label.
func (m *merger) classify(ctx context.Context, labels Labels) (blob []byte, id uint64, err error) {
	c := &classifier{merger: m, labels: labels, main: labels.main()}
	m.recipe, m.unlabelled = labels.recipe(), uint64(m.sum.Samples)
	label, err := c.labeller()
	if err != nil {
		return nil, 0, err
	}
	kind, _ := labels.kind()
	hopeless := kind == "cls" && !slices.ContainsFunc(m.sections, func(s *section) bool { return s.labels.Len() > 0 })
	numbers, splits := map[string]uint32{}, map[string]bool{}
	for s := range c.samples() {
		f, err := label(s)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, 0, err
		}
		if len(f.label) > maxLabel {
			f = finding{flaw: flaws[tooLong]}
		}
		if f.label == "" {
			if f.flaw != "" {
				c.notes[noteFlawed].count++
			}
			if len(m.examples) < maxExamples {
				m.examples = append(m.examples, strings.TrimSuffix(c.example(s)()+": "+f.flaw, ": "))
			} else if hopeless {
				break
			}
			continue
		}
		number, known := numbers[f.label]
		if !known {
			f.label, number = strings.Clone(f.label), uint32(len(c.names))
			numbers[f.label], c.names = number, append(c.names, f.label)
		}
		c.add(s, number, f.holder)
		c.noteSplit(s, f.label, splits)
		c.noteHiddenImage(s)
	}
	if len(c.names) > maxMembers {
		return nil, 0, fmt.Errorf("%d classes exceed the limit of %d; check [Config.Label]", len(c.names), maxMembers)
	}
	if m.unlabelled -= uint64(len(c.picks)); len(c.picks) == 0 {
		return nil, 0, nil
	}
	c.nameClasses()
	m.labelSum = c.sumLabels()
	blob, id = c.encode()
	return blob, id, nil
}

// sumLabels depends on no detail of the tables, so that it stays the same in later formats.
func (c *classifier) sumLabels() uint64 {
	digest, record := xxh3.New(), []byte(nil)
	for _, p := range c.picks {
		record = binary.LittleEndian.AppendUint64(record[:0], c.bases[p.at.shard()].member+p.at.ref().number())
		record = append(append(record, c.names[p.class]...), 0)
		_, _ = digest.Write(record) // a hash cannot fail
	}
	return digest.Sum64()
}

// samples yields one value, which it changes each time.
func (c *classifier) samples() iter.Seq[*sample] {
	return func(yield func(*sample) bool) {
		for shard, in := range c.sections {
			s := &sample{section: in, shard: shard}
			for s.head = 0; s.head < in.members.Len(); s.head++ {
				if in.members.Row(s.head).Get(colFlags)&flagHead == 0 {
					continue
				}
				s.main, s.row = in.mainOf(s.head, c.main, c.shards[shard].format)
				if s.path = in.path(s.row); !yield(s) {
					return
				}
			}
		}
	}
}

func (c *classifier) example(s *sample) func() string {
	return func() string { return strconv.Quote(s.path) + " in " + c.shards[s.shard].name }
}

func (c *classifier) add(s *sample, class uint32, holder uint64) {
	if c.roles == nil {
		c.roles = make([]uint32, len(c.renames))
	}
	c.roles[c.bases[s.shard].member+s.main] = uint32(makeRole(int64(holder) - int64(s.main)))
	c.picks = append(c.picks, pick{at: makePlace(s.shard, makeRef(asMember, s.main)), class: class})
}

// noteSplit finds a second split among the directories that samples lie in.
func (c *classifier) noteSplit(s *sample, label string, seen map[string]bool) {
	dir, _ := splitPath(s.path)
	for name := range strings.SplitSeq(dir, "/") {
		if split := SplitOf(name); split != "" && name != label && !seen[split] {
			if seen[split] = true; len(seen) > 1 {
				c.notes.add(noteSplitDirs, c.example(s))
			}
		}
	}
}

// noteHiddenImage finds a sample whose main member was not picked by its extension,
// while another has such an ending: cat.0.jpg and cat.1.jpg are one sample.
func (c *classifier) noteHiddenImage(s *sample) {
	extension := dotOf(s.row).extension(s.path)
	if c.shards[s.shard].format == recordFormat || slices.ContainsFunc(c.main, func(want string) bool { return strings.EqualFold(extension, want) }) {
		return
	}
	for number, row := range s.group(s.head) {
		if number != s.main && slices.ContainsFunc(c.main, func(want string) bool { return endsIn(s.name(row), want) }) {
			c.notes.add(noteHiddenImage, func() string { return strconv.Quote(s.section.path(row)) + " beside " + c.example(s)() })
			return
		}
	}
}

// float is how pandas and NumPy write whole numbers.
var float = regexp.MustCompile(`^\d+\.\d+(e\+\d\d)?$`)

// nameClasses turns labels into the names of directories. Whole numbers get one
// width, which makes one class of 7, 07 and 7.0.
func (c *classifier) nameClasses() {
	numbers, others := slices.Clone(c.names), []string(nil)
	for i, label := range c.names {
		if n, err := strconv.ParseFloat(label, 64); err == nil && float.MatchString(label) && n == float64(int32(n)) {
			numbers[i] = strconv.Itoa(int(n))
		} else if !isWhole(label) {
			others = append(others, label)
		}
	}
	if len(others) == 0 {
		c.names, c.whole = numbers, true
		c.padNumbers()
	} else if len(others) <= len(c.names)/2 {
		c.notes[noteNotNumbers] = note{uint64(len(others)), strconv.Quote(others[0])}
	}
	for i, label := range c.names {
		c.names[i] = escapeLabel(label)
	}
}

func isWhole(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (c *classifier) padNumbers() {
	width := len(slices.MaxFunc(c.names, func(a, b string) int { return cmp.Compare(len(a), len(b)) }))
	pad := func(number string) string { return strings.Repeat("0", max(width-len(number), 0)) + number }
	numbers, renumbered, labels := map[string]uint32{}, make([]uint32, len(c.names)), c.names
	c.names = nil
	for i, label := range labels {
		number, known := numbers[pad(label)]
		if !known {
			number = uint32(len(c.names))
			numbers[pad(label)], c.names = number, append(c.names, pad(label))
		}
		renumbered[i] = number
	}
	for i := range c.picks {
		c.picks[i].class = renumbered[c.picks[i].class]
	}
	for n := range c.names {
		if _, ok := numbers[pad(strconv.Itoa(n))]; !ok {
			c.notes.add(noteLabelGap, func() string { return "no sample has the label " + strconv.Itoa(n) })
			break
		}
	}
}
