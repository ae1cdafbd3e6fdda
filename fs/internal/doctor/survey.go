package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"shardfs/index"
)

// A survey is what the samples show when they are looked at one by one.
type survey struct {
	facts
	ctx context.Context

	sampleBytes tally
	extensions  map[string]*extension
	listed      []Extension
	usual       []*extension // most samples have them, but not all

	merged, oddDots, keyDots, apart occurrences

	// Of neighbours that both have a label: how many, and how many of one class.
	neighbours, alike int64
}

type extension struct {
	Extension
	lacking occurrences
}

// occurrences counts the samples that show one thing, and describes the first.
type occurrences struct {
	count int64
	first string
}

func (c *occurrences) add(describe func() string) {
	c.count++
	if c.count == 1 {
		c.first = describe()
	}
}

// maxExtensions bounds the extensions that are counted one by one. Only a dataset with dots in
// its keys has more.
const maxExtensions = 1000

func (s *survey) run() error {
	s.extensions = map[string]*extension{}
	var previous struct {
		last  index.Node
		shard int
	}
	err := s.visit(false, index.WithMembers|index.WithPath, func(sample *index.Sample) {
		s.count(sample)
		first := sample.Members[0].Node
		last := sample.Members[len(sample.Members)-1].Node
		if sample.Shard == previous.shard && first < previous.last {
			s.apart.add(s.describe(sample))
		}
		previous.last = max(last, previous.last)
		previous.shard = sample.Shard
	})
	if err != nil {
		return err
	}
	s.listed = []Extension{}
	for _, e := range s.extensions {
		s.listed = append(s.listed, e.Extension)
		if 2*e.Files >= s.sampleBytes.count && e.Files < s.sampleBytes.count && e.Name != Others {
			s.usual = append(s.usual, e)
		}
	}
	byUse := func(a, b Extension) int { return cmp.Or(cmp.Compare(b.Files, a.Files), cmp.Compare(a.Name, b.Name)) }
	slices.SortFunc(s.listed, byUse)
	slices.SortFunc(s.usual, func(a, b *extension) int { return byUse(a.Extension, b.Extension) })
	if err := s.visit(false, index.WithMembers|index.WithPath, s.compare); err != nil {
		return err
	}
	var class []byte
	return s.visit(true, index.WithClass, func(sample *index.Sample) {
		if class != nil {
			s.neighbours++
			if bytes.Equal(class, sample.Class) {
				s.alike++
			}
		}
		class = append(class[:0], sample.Class...)
	})
}

func (s *survey) visit(labelled bool, details index.Detail, visit func(*index.Sample)) error {
	const run = 1 << 16
	samples := s.Index.Samples(labelled)
	runs := func(yield func(first, length int64) bool) {
		for first := int64(0); first < samples.Len() && s.ctx.Err() == nil; first += run {
			if !yield(first, min(run, samples.Len()-first)) {
				return
			}
		}
	}
	return cmp.Or(samples.Visit(runs, details, visit), s.ctx.Err())
}

func (s *survey) describe(sample *index.Sample) func() string {
	return func() string { return fmt.Sprintf("%q in %s", sample.Path, s.Shards[sample.Shard].Name) }
}

func (s *survey) count(sample *index.Sample) {
	var size int64
	for _, m := range sample.Members {
		name := strings.ToLower(m.Extension)
		isFull := len(s.extensions) >= 2*maxExtensions || len(s.extensions) >= maxExtensions && strings.Contains(name, ".")
		if isFull && s.extensions[name] == nil {
			name = Others
		}
		e := s.extensions[name]
		if e == nil {
			e = &extension{Extension: Extension{Name: strings.Clone(name)}}
			s.extensions[e.Name] = e
		}
		e.Files++
		e.Bytes += m.Size
		size += m.Size
	}
	s.sampleBytes.add(size)
}

// countsAs reports whether a member with some extension makes up for e. One type of image does
// for another, as .png for .jpg, unless samples have both.
func (s *survey) countsAs(extension string, e *extension) bool {
	isImage := func(extension string) bool { return !strings.Contains(extension, ".") && index.IsImage("."+extension) }
	if strings.EqualFold(extension, e.Name) {
		return true
	}
	if !isImage(e.Name) || !isImage(extension) {
		return false
	}
	other := s.extensions[strings.ToLower(extension)]
	return other != nil && other.Files+e.Files <= s.sampleBytes.count
}

// compare notes how a sample differs from most: by a member that it lacks, or by dots in its names.
func (s *survey) compare(sample *index.Sample) {
	for _, e := range s.usual {
		if !slices.ContainsFunc(sample.Members, func(m index.Member) bool { return s.countsAs(m.Extension, e) }) {
			e.lacking.add(s.describe(sample))
		}
	}
	if sample.IsRecord { // its members' names are made up by the index
		return
	}
	m := sample.Members[0]
	if strings.Count(m.Name, ".") > strings.Count(m.Extension, ".")+1 {
		s.keyDots.add(s.describe(sample))
	}
	if !slices.ContainsFunc(sample.Members, func(m index.Member) bool { return strings.Contains(m.Extension, ".") }) {
		return
	}
	endings := map[string]string{}
	odd := ""
	for _, m := range sample.Members {
		name := strings.ToLower(m.Extension)
		for _, kind := range index.TypesOf(name) {
			other := endings[kind]
			if other != "" {
				s.merged.add(func() string { return fmt.Sprintf("%q and %q in %s", other, m.Name, s.Shards[sample.Shard].Name) })
				return
			}
			endings[kind] = m.Name
		}
		e := s.extensions[name]
		if strings.Contains(name, ".") && (e == nil || 2*e.Files <= s.sampleBytes.count) {
			odd = m.Name
		}
	}
	if odd != "" {
		s.oddDots.add(func() string { return fmt.Sprintf("%q in %s", odd, s.Shards[sample.Shard].Name) })
	}
}
