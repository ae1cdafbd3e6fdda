package classes

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// A label is what a labeller found for a sample. The text is empty if it found none.
type label struct {
	text     string
	problem  string // why there is no text, if that is known
	distance int64  // from the main member to the member whose data holds the label, if one does
}

// A labeller finds labels in the way that one kind of labels.Config asks for.
type labeller func(*sample) (label, error)

func (b *builder) newLabeller() (labeller, error) {
	kind, argument := b.config.Kind()
	switch kind {
	case "shard":
		return func(s *sample) (label, error) { return label{text: s.info.Stem}, nil }, nil
	case "dir":
		return b.byDirectory(), nil
	case "regex":
		return byPattern(argument)
	case "map":
		rows, err := b.config.Map()
		return b.byMap(rows, argument), err
	}
	return func(s *sample) (label, error) { return s.storedLabel(kind == "json"), nil }, nil
}

// storedLabel returns the label that the scan read from a .cls member, or from a JSON field.
// It prefers a.json to a.other.json.
func (s *sample) storedLabel(fromField bool) (found label) {
	for member, row := range s.section.SampleMembers(s.first) {
		ref := row.Label()
		if ref == 0 || ref.IsField() != fromField {
			continue
		}
		preferred := !strings.Contains(row.Dot().Extension(s.section.Name(row)), ".")
		if found.text != "" && !preferred {
			continue
		}
		number, usable := ref.Number()
		if !usable {
			found = label{problem: ref.Problem()}
			continue
		}
		found = label{text: s.section.LabelText(number), distance: int64(member) - int64(s.main)}
		if preferred {
			break
		}
	}
	return found
}

// byPattern takes the first group of the pattern that matches anything, or the whole match if it has no groups.
func byPattern(expression string) (labeller, error) {
	pattern, err := regexp.Compile(expression)
	return func(s *sample) (label, error) {
		groups := pattern.FindStringSubmatch(s.row.WithoutMarks(s.path))
		if len(groups) > 1 {
			groups = groups[1:]
		}
		return label{text: cmp.Or(groups...)}, nil
	}, err
}

// byDirectory takes the name of one directory in each sample's path.
func (b *builder) byDirectory() labeller {
	depth := b.config.DirDepth - 1
	if depth < 0 {
		depth = b.classDepth()
	}
	b.catalog.Classes.DirDepth = uint64(depth) + 1
	return func(s *sample) (label, error) {
		dir, _ := names.Split(s.path)
		parts := strings.Split(dir, "/")
		if depth+1 < len(parts) {
			b.catalog.Warnings.Add(warning.DeepSample, s.String)
		}
		return label{text: parts[min(depth, len(parts)-1)]}, nil
	}
}

// classDepth returns how many directories lie above those that name classes. The classes are right below
// the deepest directory that holds all samples, as with data/cat/ and data/dog/. If all directories
// there are splits, the classes are one level further down, as with data/train/cat/ and data/val/cat/.
func (b *builder) classDepth() int {
	var shared []string
	isFirst := true
	for parts := range b.sampleDirs() {
		if isFirst {
			shared = parts
			isFirst = false
		}
		n := 0
		for n < min(len(parts), len(shared)) && parts[n] == shared[n] {
			n++
		}
		shared = shared[:n]
	}
	for parts := range b.sampleDirs() {
		if len(parts) > len(shared) && labels.SplitOf(parts[len(shared)]) == "" {
			return len(shared)
		}
	}
	return len(shared) + 1
}

// sampleDirs yields the parts of each directory that samples lie in, once for each shard that has it.
func (b *builder) sampleDirs() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for shard := range b.catalog.Shards {
			s := b.sections.At(shard)
			seen := make([]bool, b.catalog.Shards[shard].Dirs)
			for _, row := range s.Members() {
				parent := row.Parent()
				if !row.Has(section.FirstInSample) || parent < uint64(len(seen)) && seen[parent] {
					continue
				}
				dir, _ := names.Split(s.Path(row)) // this finds a parent that does not exist
				seen[parent] = true
				if !yield(strings.Split(dir, "/")) {
					return
				}
			}
		}
	}
}

// byMap looks a sample's key and paths up in the rows of a label map. It tries the most exact
// spelling first: with the shard's stem, then as a path, then as a file name. A row that fits two
// samples is an error, since keys that restart in every shard would otherwise get wrong labels.
func (b *builder) byMap(rows map[string]string, mapName string) labeller {
	takenBy := map[string]section.GlobalRef{}
	var speller section.Speller
	return func(s *sample) (label, error) {
		for spellings := range speller.Spellings(s.section, s.info.Stem, s.first, s.main) {
			found := ""
			for _, name := range spellings {
				text, listed := rows[name]
				switch {
				case !listed:
				case takenBy[name] != 0:
					return label{}, b.ambiguousRow(name, mapName, takenBy[name], s)
				case found != "" && rows[found] != text:
					return label{}, fmt.Errorf("the rows for %q and %q in %s give one sample two labels; "+
						"if they are separate samples, try [Config.LastDot]", found, name, mapName)
				default:
					found = name
					takenBy[name] = s.mainRef()
				}
			}
			if found != "" {
				return label{text: rows[found]}, nil
			}
		}
		return label{}, nil
	}
}

func (b *builder) ambiguousRow(name, mapName string, earlier section.GlobalRef, s *sample) error {
	in := b.sections.At(earlier.Shard())
	return fmt.Errorf("the row for %q in %s is ambiguous: it fits %q in %s and %s; "+
		"write each as its path below by-shard/, such as %q",
		name, mapName, in.Path(in.Member(earlier.Number())), b.catalog.Shards[earlier.Shard()].Name, s, s.info.Stem+"/"+s.path)
}
