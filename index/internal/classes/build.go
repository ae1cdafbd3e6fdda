package classes

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/file"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/loaders"
	"shardfs/index/internal/merge"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// maxExamples is how many samples without a label the catalog names.
const maxExamples = 3

type builder struct {
	catalog        *file.Catalog
	sections       []*section.Section
	merged         *merge.Result
	config         labels.Config
	mainExtensions []string

	// names is what Config.Names has given for the latest shard.
	names      []string
	namesShard *file.Shard

	classNames     []string // in the order that the classes first come up
	classByName    map[string]uint32
	allNumbers     bool          // all labels are whole numbers
	files          []pendingFile // in member order
	labelDistances []uint32
	splits         map[string]bool // that samples' paths have named so far
}

// A pendingFile is the member that a class shows for one sample.
type pendingFile struct {
	member        section.GlobalRef
	position      uint64
	class, repeat uint32
}

// Build sorts the samples of merged sections into classes. It returns the blob, which is empty if
// no sample has a label. It fills in the catalog's Classes, all but the blob's offset, and adds
// to the catalog's warnings. It panics with table.Damage.
func Build(
	ctx context.Context, c *file.Catalog, sections []*section.Section, merged *merge.Result, cfg labels.Config,
) ([]byte, error) {
	b := &builder{
		catalog: c, sections: sections, merged: merged, config: cfg, mainExtensions: cfg.MainExtensions(),
		classByName: map[string]uint32{}, splits: map[string]bool{},
	}
	if err := b.labelSamples(ctx); err != nil {
		return nil, err
	}
	if len(b.classNames) > section.MaxMembers {
		return nil, fmt.Errorf("%d classes exceed the limit of %d; check [Config.Label]", len(b.classNames), section.MaxMembers)
	}
	c.Classes.LabelConfigHash = cfg.Hash()
	c.Classes.Unlabelled = uint64(c.Total.Samples) - uint64(len(b.files))
	if len(b.files) == 0 {
		return nil, nil
	}
	b.nameClasses()
	c.Classes.Digest = b.digest()
	blob, id := b.encode()
	c.Classes.Blob = file.Blob{Size: uint64(len(blob)), ID: id}
	return blob, nil
}

func (b *builder) labelSamples(ctx context.Context) error {
	labelOf, err := b.newLabeller()
	if err != nil {
		return err
	}
	kind, _ := b.config.Kind()
	noneHasLabel := kind == "cls" && !slices.ContainsFunc(b.sections, (*section.Section).HasLabels)
	examples := &b.catalog.Classes.Examples
	for s := range b.samples() {
		found, err := labelOf(s)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if len(found.text) > labels.MaxSize {
			found = label{problem: labels.TooLong.Problem()}
		}
		if found.text != "" {
			found.text, err = b.nameOf(s, found.text)
			if err != nil {
				return err
			}
			b.addFile(s, found)
			b.warnOfSplits(s, found.text)
			b.warnOfHiddenImage(s)
			continue
		}
		if found.problem != "" {
			b.catalog.Warnings[warning.UnusableLabel].Count++
		}
		if len(*examples) < maxExamples {
			*examples = append(*examples, strings.TrimSuffix(s.String()+": "+found.problem, ": "))
		} else if noneHasLabel {
			break
		}
	}
	return nil
}

// A sample is what a labeller is asked about.
type sample struct {
	section     *section.Section
	shard       int
	info        *file.Shard
	first, main uint64
	row         section.Row // of main
	path        string      // of main, in its shard
}

// String names the sample in messages.
func (s *sample) String() string { return strconv.Quote(s.path) + " in " + s.info.Name }

func (s *sample) mainRef() section.GlobalRef { return section.MemberRef(s.main).In(s.shard) }

// samples yields all samples in order. Each is valid until the next.
func (b *builder) samples() iter.Seq[*sample] {
	return func(yield func(*sample) bool) {
		for shard, in := range b.sections {
			s := &sample{section: in, shard: shard, info: &b.catalog.Shards[shard]}
			for number, row := range in.Members() {
				if !row.Has(section.FirstInSample) {
					continue
				}
				s.first = number
				s.main, s.row = in.MainMember(number, b.mainExtensions, s.info.Traits.PrefixedExtensions)
				s.path = in.Path(s.row)
				if !yield(s) {
					return
				}
			}
		}
	}
}

// classOf returns the number of the class with a name, and adds the class if it is new.
func (b *builder) classOf(name string) uint32 {
	class, known := b.classByName[name]
	if !known {
		name = strings.Clone(name)
		class = uint32(len(b.classNames))
		b.classByName[name] = class
		b.classNames = append(b.classNames, name)
	}
	return class
}

func (b *builder) addFile(s *sample, found label) {
	if b.labelDistances == nil {
		b.labelDistances = make([]uint32, b.catalog.Total.Files)
	}
	b.labelDistances[b.catalog.Starts[s.shard].Member+s.main] = encodeDistance(found.distance)
	b.files = append(b.files, pendingFile{member: s.mainRef(), class: b.classOf(found.text)})
}

// warnOfSplits counts each split after the first among the directories that samples lie in.
func (b *builder) warnOfSplits(s *sample, label string) {
	dir, _ := names.Split(s.path)
	for name := range strings.SplitSeq(dir, "/") {
		split := labels.SplitOf(name)
		if split == "" || name == label || b.splits[split] {
			continue
		}
		b.splits[split] = true
		if len(b.splits) > 1 {
			b.catalog.Warnings.Add(warning.SeveralSplits, s.String)
		}
	}
}

// warnOfHiddenImage counts a sample whose main member was not chosen by its extension, while another
// member ends in a main extension. For example, cat.0.jpg and cat.1.jpg are one sample.
func (b *builder) warnOfHiddenImage(s *sample) {
	extension := s.row.Dot().Extension(s.path)
	isExtension := func(want string) bool { return strings.EqualFold(extension, want) }
	if s.info.Traits.PrefixedExtensions || slices.ContainsFunc(b.mainExtensions, isExtension) {
		return
	}
	for number, row := range s.section.SampleMembers(s.first) {
		endsIn := func(want string) bool { return names.EndsIn(s.section.Name(row), want) }
		if number != s.main && slices.ContainsFunc(b.mainExtensions, endsIn) {
			example := func() string { return strconv.Quote(s.section.Path(row)) + " beside " + s.String() }
			b.catalog.Warnings.Add(warning.HiddenImage, example)
			return
		}
	}
}

// digest depends on no detail of the tables, so that it stays the same in later formats.
func (b *builder) digest() uint64 {
	digest := xxh3.New()
	var record []byte
	for _, f := range b.files {
		record = binary.LittleEndian.AppendUint64(record[:0], b.catalog.Starts[f.member.Shard()].Member+f.member.Number())
		record = append(record, b.classNames[f.class]...)
		record = append(record, 0)
		_, _ = digest.Write(record) // a hash cannot fail
	}
	return digest.Sum64()
}

// sortByClass returns the indexes of b.files by class, and within a class in member order.
// Class c has the part from starts[c] to starts[c+1].
func (b *builder) sortByClass() (byClass []int, starts []uint64) {
	starts = make([]uint64, len(b.classNames)+1)
	for _, f := range b.files {
		starts[f.class+1]++
	}
	for class := range b.classNames {
		starts[class+1] += starts[class]
	}
	byClass = make([]int, len(b.files))
	next := slices.Clone(starts)
	for i, f := range b.files {
		byClass[next[f.class]] = i
		next[f.class]++
	}
	return byClass, starts
}

func (b *builder) encode() (blob []byte, id uint64) {
	byClass, starts := b.sortByClass()
	fileByName := table.NewHash(uint64(len(b.files)))
	classByName := table.NewHash(uint64(len(b.classNames)))
	ranks := make([]uint64, len(b.classNames))
	nameAt := make([]uint64, len(b.classNames))
	var text []byte
	var position uint64
	for rank, class := range loaders.SortedAsPython(b.classNames) {
		if !b.allNumbers {
			ranks[class] = uint64(rank) + 1
		}
		nameAt[class] = uint64(len(text))
		text = append(text, b.classNames[class]...)
		classByName.Add(classHash(b.classNames[class]), slotValue(uint64(class)))
		files := byClass[starts[class]:starts[class+1]]
		for _, i := range loaders.SortedAsPython(b.nameFiles(files, starts[class], fileByName)) {
			b.files[files[i]].position = position
			position++
		}
	}

	var out table.Builder
	out.Table(len(b.classNames), classColumns, func(i int, row []uint64) {
		row[colNameAt] = nameAt[i]
		row[colNameSize] = uint64(len(b.classNames[i]))
		row[colFirstFile] = starts[i]
		row[colEndFile] = starts[i+1]
		row[colRank] = ranks[i]
	})
	out.Hash(classByName)
	out.Table(len(byClass), fileColumns, func(i int, row []uint64) {
		f := &b.files[byClass[i]]
		row[colShard] = uint64(f.member.Shard())
		row[colMember] = f.member.Number()
		row[colRepeat] = uint64(f.repeat)
	})
	out.Hash(fileByName)
	out.Table(len(b.files), sampleColumns, func(i int, row []uint64) {
		f := &b.files[i]
		row[colShard] = uint64(f.member.Shard())
		row[colMember] = f.member.Number()
		row[colClass] = uint64(f.class)
		row[colPosition] = f.position
	})
	out.Column(b.labelDistances)
	out.Text(text)
	return out.Finish()
}

// nameFiles gives each file of one class a name of its own, and adds the names to byName.
// The files' rows start at firstRow.
func (b *builder) nameFiles(files []int, firstRow uint64, byName *table.Hash) []string {
	fileNames := make([]string, 0, len(files))
	isTaken := func(hash uint64, name string) bool {
		return byName.Find(hash, func(value uint64) bool {
			i := slotRow(value) - firstRow // out of range for a row of another class
			return i < uint64(len(fileNames)) && fileNames[i] == name
		}) != 0
	}
	for i, number := range files {
		f := &b.files[number]
		s := b.sections[f.member.Shard()]
		row := s.Member(f.member.Number())
		mark := b.merged.Mark(f.member.Shard(), f.member.Number())
		name := FileName(s, row, mark, 0)
		hash := fileHash(uint64(f.class), name)
		for isTaken(hash, name) {
			if f.repeat == 0 {
				b.catalog.Warnings.AddPath(warning.ClassFileNameTaken, name)
			}
			f.repeat++
			name = FileName(s, row, mark, uint64(f.repeat))
			hash = fileHash(uint64(f.class), name)
		}
		fileNames = append(fileNames, name)
		byName.Add(hash, slotValue(firstRow+uint64(i)))
		if !loaders.IsImage(name) {
			b.catalog.Warnings.Add(warning.NotImage, func() string { return strconv.Quote(b.classNames[f.class] + "/" + name) })
		}
	}
	return fileNames
}
