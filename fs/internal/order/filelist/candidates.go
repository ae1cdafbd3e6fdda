package filelist

import (
	"context"
	"fmt"
	"iter"
	"path"
	"slices"

	"shardfs/fs/internal/order/shuffle"
	"shardfs/index"
)

// minReads is the fewest reads of a thread that a list must hold to be a candidate.
const minReads = 4

// A Candidate is a list that holds what one thread has read.
type Candidate struct {
	ID     ID
	Len    uint32
	Thread int      // its number among those given to Candidates
	Reads  []uint32 // as indexes in the list; files that are not in it are left out
}

// Candidates yields the lists that hold the reads of any of some threads, a few at a time and the
// likeliest first. Each group costs a walk through the dataset. A list that is no different from
// an earlier one, as far as a thread's reads show, is left out.
func (c *Catalog) Candidates(ctx context.Context, threads [][]index.Node) iter.Seq2[[]Candidate, error] {
	return func(yield func([]Candidate, error) bool) {
		filters, err := c.filtersOf(threads)
		if err != nil {
			yield(nil, err)
			return
		}
		seen := map[string]bool{}
		emit := func(candidates []Candidate, err error) bool {
			candidates = slices.DeleteFunc(candidates, func(c Candidate) bool {
				key := fmt.Sprint(c.Thread, c.Len, c.Reads)
				isRepeat := seen[key]
				seen[key] = true
				return isRepeat
			})
			return yield(candidates, err) && err == nil
		}
		survey := func(root index.Node, a Arrangement) *survey {
			return newSurvey(walk{ctx: ctx, catalog: c, arrangement: a}, root, filters, threads)
		}

		if !emit(c.inGivenLists(threads), nil) {
			return
		}
		var later []surveyOf
		for _, root := range c.cfg.Views {
			s := survey(root, ImageFolder)
			if !emit(s.candidates()) {
				return
			}
			if s.sortsDiffer {
				later = append(later, surveyOf{root, SortedPaths}, surveyOf{root, SortedNames})
			}
			if s.listingDiffers || s.sortsDiffer {
				later = append(later, surveyOf{root, Listing})
			}
		}
		for _, s := range append(later, surveyOf{0, Stored}) {
			if !emit(survey(s.root, s.arrangement).candidates()) {
				return
			}
		}
	}
}

type surveyOf struct {
	root        index.Node
	arrangement Arrangement
}

func (c *Catalog) filtersOf(threads [][]index.Node) ([]Filter, error) {
	var names []string
	for _, member := range slices.Concat(threads...) {
		p, err := c.cfg.Index.Path(member)
		if err != nil {
			return nil, err
		}
		names = append(names, path.Base(p))
	}
	return filtersFor(names), nil
}

func (c *Catalog) inGivenLists(threads [][]index.Node) (candidates []Candidate) {
	for number, l := range c.given {
		for thread, members := range threads {
			reads := l.Indexes(members)
			if len(reads) >= minReads {
				candidates = append(candidates, Candidate{ID{Arrangement: Given, Root: index.Node(number)}, uint32(l.Len()), thread, reads})
			}
		}
	}
	return candidates
}

// Indexes returns the indexes of those members that are in the list, with one for each sample.
func (l *List) Indexes(members []index.Node) (indexes []uint32) {
	isListed := func(member index.Node) bool {
		_, ok := l.Number(member)
		return ok
	}
	for _, member := range l.catalog.firstOfEachSample(members, isListed) {
		i, _ := l.Number(member)
		indexes = append(indexes, uint32(i))
	}
	return indexes
}

// firstOfEachSample returns those of some reads that count, less any that is of the same sample as
// the one before. An image and its label are neighbours in a list of all files, and that must not
// pass for a sign that the list is read in order.
func (c *Catalog) firstOfEachSample(members []index.Node, counts func(index.Node) bool) (first []index.Node) {
	samples := c.cfg.Index.Samples(false)
	previous := int64(-1)
	for _, member := range members {
		if !counts(member) {
			continue
		}
		sample, inSample := samples.Number(member)
		if !inSample {
			sample = -1
		}
		if !inSample || sample != previous {
			first = append(first, member)
		}
		previous = sample
	}
	return first
}

// counts has, for each filter, a number of files that it accepts.
type counts [maxFilters]int64

// A survey finds candidates with one walk through a view, and builds no list. In every arrangement,
// the files below a directory come one after another. So a file's index in a directory's list is
// how many files the walk has passed since it entered the directory.
type survey struct {
	walk
	root    index.Node
	filters []Filter
	threads [][]index.Node

	passed counts
	reads  map[index.Node]*counts // the files before each; -1 for a filter that does not accept it
	found  int                    // how many of them the walk has come to
	dirs   []dirRange             // those that hold any, each after those below it
}

type dirRange struct {
	dir        index.Node
	start, end counts
}

func newSurvey(w walk, root index.Node, filters []Filter, threads [][]index.Node) *survey {
	s := &survey{walk: w, root: root, filters: filters, threads: threads, reads: map[index.Node]*counts{}}
	for _, member := range slices.Concat(threads...) {
		s.reads[member] = nil
	}
	s.onFile = s.noteFile
	s.onDir = s.noteDir
	return s
}

func (s *survey) noteFile(member index.Node, name string) {
	_, wasRead := s.reads[member]
	var before *counts
	if wasRead {
		before = new(s.passed)
		s.reads[member] = before
		s.found++
	}
	for i := range s.filters {
		if s.filters[i].accepts(name) {
			s.passed[i]++
		} else if wasRead {
			before[i] = -1
		}
	}
}

func (s *survey) noteDir(dir index.Node) func(isEnd bool) {
	start := s.passed
	foundBefore := s.found
	skipsTop := s.arrangement == ImageFolder
	return func(isEnd bool) {
		switch {
		case !isEnd && skipsTop:
			start = s.passed
			skipsTop = false
		case isEnd && s.found > foundBefore:
			s.dirs = append(s.dirs, dirRange{dir, start, s.passed})
		}
	}
}

// candidates returns those of a higher directory first.
func (s *survey) candidates() (candidates []Candidate, err error) {
	if err := s.run(s.root, false); err != nil {
		return nil, err
	}
	if s.arrangement == Stored {
		s.dirs = []dirRange{{end: s.passed}}
	}
	for _, d := range slices.Backward(s.dirs) {
		for f, filter := range s.filters {
			for thread, members := range s.threads {
				reads, ok := s.indexesIn(d, f, members)
				if ok {
					candidates = append(candidates, Candidate{ID{s.arrangement, d.dir, filter}, uint32(d.end[f] - d.start[f]), thread, reads})
				}
			}
		}
	}
	return candidates, nil
}

// indexesIn reports false unless a directory holds most of those members that a filter accepts.
// A loader may read a few files from elsewhere, such as its annotations.
func (s *survey) indexesIn(d dirRange, filter int, members []index.Node) (indexes []uint32, ok bool) {
	isAccepted := func(member index.Node) bool { return s.reads[member] != nil && s.reads[member][filter] >= 0 }
	accepted := s.catalog.firstOfEachSample(members, isAccepted)
	for _, member := range accepted {
		before := s.reads[member]
		if d.start[filter] <= before[filter] && before[filter] < d.end[filter] {
			indexes = append(indexes, uint32(before[filter]-d.start[filter]))
		}
	}
	fits := d.end[filter]-d.start[filter] <= shuffle.MaxLen
	return indexes, fits && len(indexes) >= minReads && 4*len(indexes) >= 3*len(accepted)
}
