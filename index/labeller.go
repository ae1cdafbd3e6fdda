package index

import (
	"cmp"
	"errors"
	"fmt"
	"path"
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

func (s *sample) unmarkedPath() string {
	end := len(dotOf(s.row).keyPath(s.path))
	return s.path[:end-int(s.row.Get(colMarkSize))] + s.path[end:]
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
			groups := pattern.FindStringSubmatch(s.unmarkedPath())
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

// storedLabel takes a.json before a.other.json.
func (s *sample) storedLabel(field bool) (f finding) {
	for number, row := range s.group(s.head) {
		r := labelRef(row.Get(colLabel))
		switch exact := !strings.Contains(dotOf(row).extension(s.name(row)), "."); {
		case r == 0 || r.isField() != field || f.label != "" && !exact:
		case r < firstLabel:
			f = finding{flaw: flaws[r&^1]}
		default:
			label := s.labels.Row(r.row())
			if f = (finding{label: s.text.Text(label.Get(0), label.Get(1)), holder: number}); exact {
				return f
			}
		}
	}
	return f
}

// byDirectory takes the directory that ImageFolder would, if it were given the
// deepest one that holds all samples: the first below that. If those are all
// splits, it takes the next.
func (c *classifier) byDirectory() func(*sample) string {
	var shared []string
	dirs := map[string]bool{}
	for s := range c.samples() {
		if dir, _ := splitPath(s.path); !dirs[dir] {
			names, n := strings.Split(dir, "/"), 0
			if dirs[dir] = true; len(dirs) == 1 {
				shared = names
			}
			for n < min(len(names), len(shared)) && names[n] == shared[n] {
				n++
			}
			shared = shared[:n]
		}
	}
	depth := len(shared) + 1
	for dir := range dirs {
		if names := strings.Split(dir, "/"); len(names) > len(shared) && SplitOf(names[len(shared)]) == "" {
			depth = len(shared)
		}
	}
	return func(s *sample) string {
		dir, _ := splitPath(s.path)
		names := strings.Split(dir, "/")
		if depth+1 < len(names) {
			c.notes.add(noteDeepSamples, c.example(s))
		}
		return names[min(depth, len(names)-1)]
	}
}

// byMap tries the most exact names first. A row that two samples would take is an
// error: keys that restart in every shard would otherwise get wrong labels.
func (c *classifier) byMap(rows map[string]string) labeller {
	takenBy := map[string]place{}
	_, file := c.labels.kind()
	var paths []string
	return func(s *sample) (finding, error) {
		paths = append(paths[:0], s.path, dotOf(s.row).keyPath(s.path))
		for number, row := range s.group(s.head) {
			if number != s.main {
				paths = append(paths, s.section.path(row))
			}
		}
		for _, spell := range []func(string) string{func(p string) string { return c.shards[s.shard].stem + "/" + p }, path.Clean, path.Base} {
			found := ""
			for _, p := range paths {
				name := spell(p)
				label, ok := rows[name]
				switch other := takenBy[name]; {
				case !ok:
				case other != 0:
					in := c.sections[other.shard()]
					return finding{}, fmt.Errorf("the row for %q in %s is ambiguous: it fits %q in %s and %s; write each as its path below by-shard/, such as %q",
						name, file, in.path(in.row(other.ref())), c.shards[other.shard()].name, c.example(s)(), c.shards[s.shard].stem+"/"+s.path)
				case found != "" && rows[found] != label:
					return finding{}, fmt.Errorf("the rows for %q and %q in %s give one sample two labels; if they are separate samples, try [Config.LastDot]", found, name, file)
				default:
					found, takenBy[name] = name, makePlace(s.shard, makeRef(asMember, s.main))
				}
			}
			if found != "" {
				return finding{label: rows[found], holder: s.main}, nil
			}
		}
		return finding{}, nil
	}
}

var splitWords = map[string]string{
	"train": "train", "training": "train", "trainval": "train", "test": "test", "testing": "test",
	"val": "validation", "valid": "validation", "validation": "validation", "eval": "validation",
}

// SplitOf returns train, validation or test if a whole name says so, as Train,
// valset and test2017 do, or else "".
func SplitOf(name string) string {
	return splitWords[strings.TrimSuffix(strings.ToLower(strings.TrimRight(name, "0123456789")), "set")]
}
