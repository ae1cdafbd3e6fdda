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
	"shardfs/index/internal/merge"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// maxExamples is how many samples without a label the catalog names.
const maxExamples = 3

type builder struct {
	arena          *scratch.Arena
	catalog        *file.Catalog
	sections       *file.Sections
	merged         *merge.Result
	config         labels.Config
	mainExtensions []string

	// names is what Config.Names has given for the latest shard.
	names      []string
	namesShard *file.Shard

	classNames     []string // in the order that the classes first come up
	classByName    map[string]uint32
	allNumbers     bool                       // all labels are whole numbers
	files          *scratch.List[pendingFile] // in member order
	labelDistances []uint32
	splits         map[string]bool // that samples' paths have named so far
}

// A pendingFile is the member that a class shows for one sample.
type pendingFile struct {
	member        section.GlobalRef
	class, repeat uint32
}

// Build sorts the samples of merged sections into classes. It returns the blob, which lies in the arena
// and is empty if no sample has a label. It fills in the catalog's Classes, all but the blob's offset, and adds
// to the catalog's warnings. It panics with table.Damage.
func Build(
	ctx context.Context, arena *scratch.Arena, c *file.Catalog, sections *file.Sections, merged *merge.Result, cfg labels.Config,
) ([]byte, error) {
	b := newBuilder(c, sections, cfg)
	b.arena = arena
	b.merged = merged
	b.files = scratch.NewList[pendingFile](arena)
	if err := b.labelSamples(ctx); err != nil {
		return nil, err
	}
	if len(b.classNames) > section.MaxMembers {
		return nil, fmt.Errorf("%d classes exceed the limit of %d; check [Config.Label]", len(b.classNames), section.MaxMembers)
	}
	c.Classes.LabelConfigHash = cfg.Hash()
	c.Classes.Unlabelled = uint64(c.Total.Samples) - uint64(b.files.Len())
	if b.files.Len() == 0 {
		return nil, nil
	}
	b.nameClasses()
	c.Classes.Digest = b.digest()
	blob, id := b.encode()
	c.Classes.Blob = file.Blob{Size: uint64(len(blob)), ID: id}
	return blob, nil
}

func newBuilder(c *file.Catalog, sections *file.Sections, cfg labels.Config) *builder {
	return &builder{
		catalog: c, sections: sections, config: cfg, mainExtensions: cfg.MainExtensions(),
		classByName: map[string]uint32{}, splits: map[string]bool{},
	}
}

// A LabelFunc returns the label of the sample that starts with a member, or "". It panics with table.Damage.
type LabelFunc func(shard int, first uint64) (string, error)

// NewLabelFunc labels samples as Build does, but does not turn the labels into names of
// directories. It must be asked about no sample twice. It panics with table.Damage.
func NewLabelFunc(c *file.Catalog, sections *file.Sections, cfg labels.Config) (LabelFunc, error) {
	b := newBuilder(c, sections, cfg)
	labelOf, err := b.newLabeller()
	return func(shard int, first uint64) (string, error) {
		s := &sample{section: sections.At(shard), shard: shard, info: &c.Shards[shard]}
		s.moveTo(first, b.mainExtensions)
		found, err := labelOf(s)
		if err != nil || found.text == "" {
			return "", err
		}
		return b.nameOf(s, found.text)
	}, err
}

func (b *builder) labelSamples(ctx context.Context) error {
	labelOf, err := b.newLabeller()
	if err != nil {
		return err
	}
	kind, _ := b.config.Kind()
	noneHasLabel := kind == "cls" && !b.someSectionHasLabels()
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

func (b *builder) someSectionHasLabels() bool {
	for shard := range b.catalog.Shards {
		if b.sections.At(shard).HasLabels() {
			return true
		}
	}
	return false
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

// moveTo makes s the sample of its shard that starts with a member.
func (s *sample) moveTo(first uint64, mainExtensions []string) {
	s.first = first
	s.main, s.row = s.section.MainMember(first, mainExtensions, s.info.Traits.PrefixedExtensions)
	s.path = s.section.Path(s.row)
}

// samples yields all samples in order. Each is valid until the next.
func (b *builder) samples() iter.Seq[*sample] {
	return func(yield func(*sample) bool) {
		for shard := range b.catalog.Shards {
			in := b.sections.At(shard)
			s := &sample{section: in, shard: shard, info: &b.catalog.Shards[shard]}
			for number, row := range in.Members() {
				if !row.Has(section.FirstInSample) {
					continue
				}
				s.moveTo(number, b.mainExtensions)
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
		b.labelDistances = scratch.Make[uint32](b.arena, int(b.catalog.Total.Files))
	}
	b.labelDistances[b.catalog.Starts[s.shard].Member+s.main] = encodeDistance(found.distance)
	b.files.Append(pendingFile{member: s.mainRef(), class: b.classOf(found.text)})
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
	for _, f := range b.files.All() {
		record = binary.LittleEndian.AppendUint64(record[:0], b.catalog.Starts[f.member.Shard()].Member+f.member.Number())
		record = append(record, b.classNames[f.class]...)
		record = append(record, 0)
		_, _ = digest.Write(record) // a hash cannot fail
	}
	return digest.Sum64()
}
