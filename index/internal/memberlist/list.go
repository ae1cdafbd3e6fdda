// Package memberlist collects the members of one shard during a scan, and turns them into a
// section. It resolves links as tar would, groups members into samples, and marks names that
// repeat within the shard. It knows no file format, and no other shard.
package memberlist

import (
	"errors"
	"strings"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// A List is filled by a format's scan, and then finished once.
type List struct {
	Labels   *labels.Collector
	Warnings warning.Tallies

	entries    []Entry
	byPath     map[string]int32 // the newest entry with each path
	dirs       map[string]bool  // every directory so far, and whether a member lies below it
	special    map[string]bool  // the paths of devices and FIFOs, which are left out
	listedDirs []section.Extra  // those that the tar has headers for; Member counts entries
	sums       []uint32
	runs       []section.Run
	budget     int64 // what is left of it

	hasSymlinks bool

	// linkRepeatsMember is set if a link that is in no sample has the path of a sample's member.
	linkRepeatsMember bool
}

// An Entry is a member that may show as a file.
type Entry struct {
	section.Member
	Link     *Link // nil unless the member is a link
	InSample bool
	Dot      names.KeyDot

	replaced bool  // a later entry has taken its path
	markSize uint8 // of the ~N marks that its path has been given

	inode    int32 // the first entry of the file that this one is a name of
	previous int32 // the entry that had this path before, or noEntry

	// A file outside samples counts as a sample of one member in these three.
	first      int32  // the first entry of its sample
	next       int32  // the next entry of its sample, or 0
	occurrence uint32 // in a first entry: which sample with its key this is, from 1
}

// noEntry stands where the number of an entry would.
const noEntry = -1

// The budget keeps a small compressed shard from taking all memory. A list starts with baseBudget
// plus the shard's size. A member, a directory and a run cost 1 each, and so does each
// pathBytesPerUnit of a path.
const (
	baseBudget       = 1 << 18
	pathBytesPerUnit = 64
)

var errTooMany = errors.New("it exceeds the limit on files, directories and their names for a shard of its size; " +
	"pack it as several shards, or without compression")

// New returns an empty list. It also takes labels from the given JSON field, unless that is "".
func New(shardSize int64, labelField string) *List {
	return &List{
		Labels:  labels.NewCollector(labelField),
		byPath:  map[string]int32{},
		dirs:    map[string]bool{},
		special: map[string]bool{},
		budget:  baseBudget + shardSize,
	}
}

// Has reports whether a member with this path has been added.
func (l *List) Has(p string) bool { return l.entryAt(p) != noEntry }

// entryAt returns the newest entry with a path, or noEntry.
func (l *List) entryAt(p string) int32 {
	i, ok := l.byPath[p]
	if !ok {
		return noEntry
	}
	return i
}

func (l *List) isDir(p string) bool {
	_, ok := l.dirs[p]
	return ok || p == ""
}

// charge takes the cost of one path from the budget, and fails if that is used up.
func (l *List) charge(pathSize int) error {
	l.budget -= int64(1 + pathSize/pathBytesPerUnit)
	if l.budget < 0 || len(l.entries) == section.MaxMembers || max(len(l.dirs), len(l.listedDirs)) >= section.MaxMembers {
		return errTooMany
	}
	return nil
}

// Add appends a file or a link.
func (l *List) Add(e Entry) error {
	if err := names.CheckLimits(e.Path); err != nil {
		return err
	}
	e.inode = int32(len(l.entries))
	e.previous = l.entryAt(e.Path)
	size := len(e.Path)
	if e.Link != nil {
		l.bind(&e)
		size += len(e.Link.target)
	}
	if e.previous != noEntry && l.entries[e.previous].inode == e.inode {
		return nil // tar was given this name twice, and wrote a hard link to the file itself
	}
	if e.isSymlink() {
		l.hasSymlinks = true
		if !l.dirs[e.Path] {
			delete(l.dirs, e.Path) // tar replaces an empty directory
		}
	}
	dir, _ := names.Split(e.Path)
	l.recordDir(dir, true)
	if err := l.charge(size); err != nil {
		return err
	}
	l.byPath[e.Path] = int32(len(l.entries))
	l.entries = append(l.entries, e)
	return nil
}

// AddDir records a directory, which may be the root. In most views it shows only if it gets files,
// but a link may lead to it or through it.
func (l *List) AddDir(p string, mode uint16, modTime int64) error {
	l.listedDirs = append(l.listedDirs, section.Extra{Kind: section.Directory, Text: p, Mode: mode, ModTime: modTime, Member: uint32(len(l.entries))})
	l.recordDir(p, false)
	return l.charge(len(p))
}

// recordDir records a directory and those above it.
func (l *List) recordDir(dir string, holdsMember bool) {
	for dir != "" {
		held, known := l.dirs[dir]
		if known && (held || !holdsMember) {
			return
		}
		if !known {
			l.budget--
		}
		l.dirs[dir] = holdsMember
		dir, _ = names.Split(dir)
	}
}

// AddSpecial records a device or a FIFO, which does not show.
func (l *List) AddSpecial(p string) error {
	l.special[p] = true
	return l.charge(len(p))
}

// IsSpecial reports whether the target of a hard link is a device or a FIFO.
func (l *List) IsSpecial(target string) bool {
	p, _ := names.Clean(target)
	return l.special[p] && !l.Has(p)
}

// AddRuns stores the runs of a sparse or generated member, and returns its Content.Runs.
func (l *List) AddRuns(runs []section.Run) *section.RunRange {
	first := len(l.runs)
	l.runs = append(l.runs, runs...)
	l.budget -= int64(len(runs))
	return &section.RunRange{First: uint64(first), Count: uint64(len(runs))}
}

// A ReadFunc returns n bytes from an offset of a shard's content. They are valid until its next call.
type ReadFunc func(off int64, n int) ([]byte, error)

// Finish returns the section's blob, the blob's ID and its counts. It calls read for the labels
// of links. For a compressed shard, which cannot be read again, read is nil.
func (l *List) Finish(read ReadFunc, streamMap []byte) (data []byte, id uint64, counts section.Counts, err error) {
	if err := l.resolveLinks(); err != nil {
		return nil, 0, counts, err
	}
	if err := l.labelLinks(read); err != nil {
		return nil, 0, counts, err
	}
	l.groupSamples()
	l.warnOfDanglingLinks()
	l.markRepeats()
	data, id, counts = l.write().Finish(section.Lists{Sums: l.sums, Runs: l.runs, Labels: l.Labels.Texts(), StreamMap: streamMap})
	switch {
	case counts.Members == 0:
		l.Warnings[warning.EmptyShard].Count++
	case counts.Samples == 0:
		l.Warnings[warning.NoSamples].Count++
	case l.countTarSamples() > counts.Members/2:
		l.Warnings[warning.HoldsTars].Count++
	}
	return data, id, counts, nil
}

func (l *List) write() *section.Writer {
	w := section.NewWriter(len(l.entries))
	numbers := make([]uint32, len(l.entries))
	dirs := l.listedDirs
	for i := range l.entries {
		for ; len(dirs) > 0 && int(dirs[0].Member) == i; dirs = dirs[1:] {
			w.AddExtra(dirs[0])
		}
		if !l.entries[i].replaced {
			numbers[i] = l.writeEntry(w, i)
		}
	}
	for _, dir := range dirs {
		w.AddExtra(dir)
	}
	for i := range l.entries {
		next := l.entries[i].next
		if next != 0 {
			w.SetNextInSample(numbers[i], numbers[next])
		}
	}
	return w
}

// writeEntry returns the number that entry i gets as a member.
func (l *List) writeEntry(w *section.Writer, i int) uint32 {
	e := &l.entries[i]
	flags := section.FromLink.If(e.Link != nil)
	if e.Link != nil {
		w.AddExtra(l.extraOf(e.Link))
	}
	if e.Link != nil && e.Link.showsAsSymlink {
		return w.AddSymlink(&e.Member, e.Link.shownTarget(e.Path), flags|section.Dangling.If(e.Link.dangles), e.markSize)
	}
	flags |= section.InSample.If(e.InSample) | section.FirstInSample.If(e.InSample && int(e.first) == i)
	return w.Add(&e.Member, flags|section.KeyedByLastDot.If(e.Dot == names.LastDot), e.markSize)
}

// countTarSamples counts the samples whose first member is a tar file.
func (l *List) countTarSamples() (n uint64) {
	for i := range l.entries {
		e := &l.entries[i]
		if e.InSample && int(e.first) == i && strings.HasSuffix(e.Path, ".tar") {
			n++
		}
	}
	return n
}
