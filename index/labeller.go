package index

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/table"
)

// Labels says how samples are sorted into classes.
type Labels struct {
	// Source is cls, json:FIELD, shard, dir, regex:EXPR or map:NAME. If it is empty
	// it is cls, but an index from before there were labels is not scanned again.
	Source string

	// Main lists, without dots, the extensions of the member that stands for a
	// sample. It is DefaultMain if empty.
	Main []string

	// Map gives the labels of a map source, by key or path. MapVersion changes
	// whenever they do.
	Map        func() (map[string]string, error)
	MapVersion uint64
}

// DefaultMain returns the extensions of common images.
func DefaultMain() []string { return []string{"jpg", "jpeg", "png", "webp"} }

// CheckLabelSource reports whether text can be Labels.Source.
func CheckLabelSource(text string) error {
	switch kind, argument, has := strings.Cut(text, ":"); {
	case !has && (kind == "cls" || kind == "shard" || kind == "dir"), argument != "" && (kind == "json" || kind == "map"):
		return nil
	case argument != "" && kind == "regex":
		_, err := regexp.Compile(argument)
		return err
	}
	return errors.New("want cls, json:FIELD, shard, dir, regex:EXPR or map:FILE")
}

func (l Labels) kind() (kind, argument string) {
	if kind, argument, _ = strings.Cut(l.Source, ":"); kind == "" {
		kind = "cls"
	}
	return kind, argument
}

// field returns the JSON field that a scan is to read, if any.
func (l Labels) field() string {
	if kind, field := l.kind(); kind == "json" {
		return field
	}
	return ""
}

func (l Labels) main() []string {
	if len(l.Main) == 0 {
		return DefaultMain()
	}
	return l.Main
}

// recipe is the same for settings that give the same classes, and 0 by default.
func (l Labels) recipe() uint64 {
	kind, argument := l.kind()
	if kind == "cls" && slices.Equal(l.main(), DefaultMain()) {
		return 0
	}
	if kind == "map" {
		argument = fmt.Sprint(l.MapVersion)
	}
	return xxh3.HashString(fmt.Sprintf("%q %q %q", kind, argument, l.main()))
}

// mainOf returns the member that stands for the sample that starts at head.
func (s *section) mainOf(head uint64, extensions []string, format uint64) (main uint64, mainRow table.Row) {
	best := -1
	for number, row := range s.group(head) {
		extension := dotOf(row).extension(s.name(row))
		rank := slices.IndexFunc(extensions, func(want string) bool {
			// A feature's name comes before its extension.
			return strings.EqualFold(extension, want) || format == recordFormat && endsIn(extension, want)
		})
		if rank < 0 {
			if rank = len(extensions); endsIn(extension, "cls") || endsIn(extension, "json") || endsIn(extension, "txt") {
				rank++
			}
		}
		if best < 0 || rank < best {
			best, main, mainRow = rank, number, row
		}
	}
	return main, mainRow
}

// A sample is what a labeller is asked about.
type sample struct {
	*section
	shard      int
	head, main uint64
	row        table.Row // of main
	path       string    // of main, in its shard
}

// A finding is a sample's label, or if it has none, maybe the reason.
type finding struct {
	label, flaw string
	holder      uint64 // the member that has the label in its data; else the main one
}

type labeller func(*sample) (finding, error)

func (c *classifier) labeller() (labeller, error) {
	byName := func(label func(*sample) string) labeller {
		return func(s *sample) (finding, error) { return finding{label: label(s), holder: s.main}, nil }
	}
	switch kind, argument := c.labels.kind(); kind {
	case "shard":
		return byName(func(s *sample) string { return c.shards[s.shard].stem }), nil
	case "dir":
		return byName(c.byDirectory()), nil
	case "regex":
		pattern, err := regexp.Compile(argument)
		return byName(func(s *sample) string {
			groups := pattern.FindStringSubmatch(s.path)
			if len(groups) > 1 {
				groups = groups[1:]
			}
			return cmp.Or(groups...)
		}), err
	case "map":
		rows, err := c.labels.Map()
		return c.byMap(rows), err
	default:
		return func(s *sample) (finding, error) { return s.storedLabel(kind == "json"), nil }, nil
	}
}

func (s *sample) storedLabel(field bool) (f finding) {
	for number, row := range s.group(s.head) {
		switch r := labelRef(row.Get(colLabel)); {
		case r == 0 || r.isField() != field:
		case r < firstLabel:
			f.flaw = flaws[r&^1]
		default:
			label := s.labels.Row(r.row())
			return finding{label: s.text.Text(label.Get(0), label.Get(1)), holder: number}
		}
	}
	return f
}

// byDirectory takes the directory that ImageFolder would, if it were given the
// deepest one that holds all samples: the first below that. A split's directory
// is passed over, unless it holds the sample itself.
func (c *classifier) byDirectory() func(*sample) string {
	var shared []string
	first, last := true, "/"
	for s := range c.samples() {
		if dir, _ := splitPath(s.path); dir != last {
			names, n := strings.Split(dir, "/"), 0
			if last = dir; first {
				first, shared = false, names
			}
			for n < min(len(names), len(shared)) && names[n] == shared[n] {
				n++
			}
			shared = shared[:n]
		}
	}
	return func(s *sample) string {
		dir, _ := splitPath(s.path)
		names := strings.Split(dir, "/")
		n := min(len(shared), len(names)-1)
		for n+1 < len(names) && splitDir(names[n]) != "" {
			n++
		}
		if n+1 < len(names) {
			c.notes.add(noteDeepSamples, c.example(s))
		}
		return names[n]
	}
}

// byMap tries the most exact names first. A row that two samples would take is an
// error: keys that restart in every shard would otherwise get wrong labels.
func (c *classifier) byMap(rows map[string]string) labeller {
	takenBy := map[string]place{}
	var paths, names []string
	return func(s *sample) (finding, error) {
		paths = append(paths[:0], s.path, dotOf(s.row).keyPath(s.path))
		for number, row := range s.group(s.head) {
			if number != s.main {
				paths = append(paths, s.section.path(row))
			}
		}
		names = names[:0]
		for _, p := range paths {
			names = append(names, c.shards[s.shard].stem+"/"+p)
		}
		names = append(names, paths...)
		for _, p := range paths {
			_, base := splitPath(p)
			names = append(names, base)
		}
		for _, name := range names {
			label, ok := rows[name]
			if !ok {
				continue
			}
			if other := takenBy[name]; other != 0 {
				in := c.sections[other.shard()]
				return finding{}, fmt.Errorf("the row for %q in %s is ambiguous: it fits %q in %s and %s; write each as its path below by-shard/, such as %q",
					name, strings.TrimPrefix(c.labels.Source, "map:"), in.path(in.row(other.ref())), c.shards[other.shard()].name, c.example(s)(), names[0])
			}
			takenBy[name] = makePlace(s.shard, makeRef(asMember, s.main))
			return finding{label: label, holder: s.main}, nil
		}
		return finding{}, nil
	}
}

var splitWords = map[string]string{
	"train": "train", "training": "train", "val": "validation", "valid": "validation", "validation": "validation", "test": "test", "testing": "test",
}

// SplitOf returns train, validation or test if a word of the name says so, or else
// "". Of several such words the last counts.
func SplitOf(name string) (split string) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r < 'a' || r > 'z' }) {
		split = cmp.Or(splitWords[word], split)
	}
	return split
}

// splitDir is SplitOf for a directory of members, whose whole name must say so:
// bullet_train is a class.
func splitDir(name string) string {
	return splitWords[strings.ToLower(strings.TrimRight(name, "0123456789"))]
}
