package index

import (
	"iter"

	"shardfs/index/internal/names"
	"shardfs/index/internal/tree"
)

// InSample reports whether a member with this clean path belongs to a sample.
func InSample(p string) bool { return names.InSample(p) }

// Samples numbers samples from 0, in shard order and then member order.
type Samples struct {
	index    *Index
	labelled bool
}

// Samples returns all samples, or only those of the classes tree.
func (x *Index) Samples(labelled bool) Samples { return Samples{x, labelled} }

// Len returns how many there are.
func (s Samples) Len() int64 {
	f := s.index.trees.File()
	if s.labelled {
		return f.Total.Samples - int64(f.Classes.Unlabelled)
	}
	return f.Total.Samples
}

// A Detail is a set of the parts of a Sample that are worked out only on request.
type Detail uint8

// The details. WithClass is only for labelled samples, and WithMembers only for the others.
const (
	WithPath    = Detail(tree.WithPath)
	WithClass   = Detail(tree.WithClass)
	WithExtent  = Detail(tree.WithExtent)
	WithMembers = Detail(tree.WithMembers)
)

// A Sample is valid until the function that is given it returns.
type Sample struct {
	Main     Node
	Shard    int
	Position int64 // in the classes tree as ImageFolder sorts it, if labelled

	Path   []byte // of the main member, in its shard
	Class  []byte // its number, in decimal
	Extent Extent // of the main member

	Members  []Member
	IsRecord bool // it is from a TFRecord; set along with Members
}

// A Member is one file of a Sample.
type Member struct {
	Node            Node
	Name, Extension string // the last part of its path, and what follows the key there
	Size            int64
}

// set copies a sample of the tree. It reuses the memory of s.Members.
func (s *Sample) set(from *tree.Sample) {
	s.Main = Node(from.Main)
	s.Shard = from.Shard
	s.Position = from.Position
	s.Path = from.Path
	s.Class = from.Class
	s.Extent = Extent(from.Extent)
	s.IsRecord = from.IsRecord
	s.Members = s.Members[:0]
	for _, m := range from.Members {
		s.Members = append(s.Members, Member{Node(m.Node), m.Name, m.Extension, m.Size})
	}
}

// Visit calls visit for the samples of some runs, each given as its first and its length.
func (s Samples) Visit(runs iter.Seq2[int64, int64], details Detail, visit func(*Sample)) error {
	var walker *tree.SampleWalker
	var next, end uint64
	var sample Sample
	visitNext := func(found *tree.Sample) {
		sample.set(found)
		visit(&sample)
		next++ // a walk that runs again after a repair goes on from here
	}
	walk := func(t *tree.Tree) {
		if walker == nil || !walker.Walks(t) {
			walker = t.NewSampleWalker(tree.Detail(details), s.index.cfg.Labels.MainExtensions())
		}
		if s.labelled {
			walker.WalkLabelled(next, end, visitNext)
		} else {
			walker.WalkAll(next, end, visitNext)
		}
	}
	for first, n := range runs {
		next, end = uint64(first), uint64(first+n)
		if err := s.index.trees.Do(walk); err != nil {
			return err
		}
	}
	return nil
}

// Number returns the sample that a node is a member of. Of a labelled sample it
// knows only the main member.
func (s Samples) Number(n Node) (number int64, ok bool) {
	err := s.index.trees.Do(func(t *tree.Tree) {
		if s.labelled {
			number, ok = t.LabelledNumber(tree.Node(n))
		} else {
			number, ok = t.SampleNumber(tree.Node(n))
		}
	})
	return number, ok && err == nil
}
