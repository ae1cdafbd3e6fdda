// Package memberlist collects the members of one shard during a scan, and turns them into a
// section. It resolves links as tar would, groups members into samples, and marks names that
// repeat within the shard. It knows no file format, and no other shard.
package memberlist

import (
	"errors"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// A List is filled by a format's scan, and then finished once.
type List struct {
	Arena    *scratch.Arena // holds all that grows with the shard, and the finished section
	Labels   *labels.Collector
	Warnings warning.Tallies

	// Watch, if set, is shown each entry as it is added. Its error ends the scan.
	Watch func(*Entry) error

	entries    *scratch.List[Entry]
	byPath     *scratch.Map[int32]          // the newest entry with each path; nil until a link needs it
	dirs       *scratch.Map[dirState]       // every directory so far
	special    *scratch.Map[struct{}]       // the paths of devices and FIFOs, which are left out
	listedDirs *scratch.List[section.Extra] // those that the tar has headers for; Member counts entries
	lists      section.Lists
	budget     int64 // what is left of it

	hasLinks, hasSymlinks bool

	// mayCollide is set if a directory may have a member's name. It is set
	// whenever reserveNames could find one, and sometimes when it could not.
	mayCollide bool

	tarSamples uint64 // the samples whose first member is a tar file

	// linkRepeatsMember is set if a link that is in no sample has the path of a sample's member.
	linkRepeatsMember bool
}

type dirState uint8

const (
	noDir dirState = iota // it is unknown, or a symlink has replaced it
	emptyDir
	dirWithMembers
)

// An Entry is a member that may show as a file.
type Entry struct {
	section.Member
	Link     *Link // nil unless the member is a link
	InSample bool
	Dot      names.KeyDot

	replaced bool  // a later entry has taken its path
	markSize uint8 // of the ~N marks that its path has been given

	inode    int32 // the first entry of the file that this one is a name of
	previous int32 // the entry that had this path before, or noEntry; set by groupSamples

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
func New(arena *scratch.Arena, shardSize int64, labelField string) *List {
	lists := section.NewLists(arena)
	return &List{
		Arena:      arena,
		Labels:     labels.NewCollector(arena, lists.Labels, labelField),
		entries:    scratch.NewList[Entry](arena),
		dirs:       scratch.NewMap[dirState](arena),
		special:    scratch.NewMap[struct{}](arena),
		listedDirs: scratch.NewList[section.Extra](arena),
		lists:      lists,
		budget:     baseBudget + shardSize,
	}
}

func pathKey(p string) scratch.Key { return scratch.Key{Name: p} }

func (l *List) entry(i int32) *Entry { return l.entries.At(int(i)) }

// entryAt returns the newest entry with a path, or noEntry.
func (l *List) entryAt(p string) int32 {
	if l.byPath == nil {
		l.byPath = scratch.NewMap[int32](l.Arena)
		for i := range l.entries.Len() {
			l.recordPath(int32(i))
		}
	}
	newest := l.byPath.Get(pathKey(p))
	if newest == nil {
		return noEntry
	}
	return *newest
}

func (l *List) recordPath(i int32) {
	newest, _ := l.byPath.Add(pathKey(l.entry(i).Path))
	*newest = i
}

func (l *List) stateOf(dir string) dirState {
	state := l.dirs.Get(pathKey(dir))
	if state == nil {
		return noDir
	}
	return *state
}

func (l *List) isDir(p string) bool { return p == "" || l.stateOf(p) != noDir }

// charge takes the cost of one path from the budget, and fails if that is used up.
func (l *List) charge(pathSize int) error {
	l.budget -= int64(1 + pathSize/pathBytesPerUnit)
	if l.budget < 0 || l.entries.Len() == section.MaxMembers || max(l.dirs.Len(), l.listedDirs.Len()) >= section.MaxMembers {
		return errTooMany
	}
	return nil
}

// Add appends a file or a link.
func (l *List) Add(e Entry) error {
	if err := names.CheckLimits(e.Path); err != nil {
		return err
	}
	number := int32(l.entries.Len())
	e.inode = number
	size := len(e.Path)
	if e.Link != nil {
		l.hasLinks = true
		l.bind(&e)
		previous := l.entryAt(e.Path)
		if previous != noEntry && l.entry(previous).inode == e.inode {
			return nil // tar was given this name twice, and wrote a hard link to the file itself
		}
		e.Link.target = l.Arena.String(e.Link.target)
		e.Link = scratch.Copy(l.Arena, e.Link)
		size += len(e.Link.target)
	}
	if e.isSymlink() {
		l.hasSymlinks = true
		if l.stateOf(e.Path) == emptyDir {
			*l.dirs.Get(pathKey(e.Path)) = noDir // tar replaces it
		}
	}
	dir, _ := names.Split(e.Path)
	l.recordDir(dir, dirWithMembers)
	if err := l.charge(size); err != nil {
		return err
	}
	e.MoveTo(l.Arena)
	added := l.entries.Append(e)
	if l.byPath != nil {
		l.recordPath(number)
	}
	if l.Watch != nil {
		return l.Watch(added)
	}
	return nil
}

// AddDir records a directory, which may be the root. In most views it shows only if it gets files,
// but a link may lead to it or through it.
func (l *List) AddDir(p string, mode uint16, modTime int64) error {
	l.listedDirs.Append(section.Extra{
		Kind: section.Directory, Text: l.Arena.String(p), Mode: mode, ModTime: modTime, Member: uint32(l.entries.Len()),
	})
	l.recordDir(p, emptyDir)
	return l.charge(len(p))
}

// recordDir raises a directory and those above it to a state.
func (l *List) recordDir(dir string, raised dirState) {
	for dir != "" {
		state, _ := l.dirs.Add(pathKey(dir))
		if *state >= raised {
			return
		}
		if *state == noDir {
			l.budget--
		}
		*state = raised
		dir, _ = names.Split(dir)
	}
}

// AddSpecial records a device or a FIFO, which does not show.
func (l *List) AddSpecial(p string) error {
	l.special.Add(pathKey(p))
	return l.charge(len(p))
}

// IsSpecial reports whether the target of a hard link is a device or a FIFO.
func (l *List) IsSpecial(target string) bool {
	p, _ := names.Clean(target)
	return l.special.Has(pathKey(p)) && l.entryAt(p) == noEntry
}

// AddRuns stores the runs of a sparse or generated member, and returns its Content.Runs.
func (l *List) AddRuns(runs []section.Run) *section.RunRange {
	first := l.lists.Runs.Len()
	for _, run := range runs {
		l.lists.Runs.Append(run)
	}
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
	l.lists.StreamMap = streamMap
	data, id, counts = l.write().Finish(l.lists)
	switch {
	case counts.Members == 0:
		l.Warnings[warning.EmptyShard].Count++
	case counts.Samples == 0:
		l.Warnings[warning.NoSamples].Count++
	case l.tarSamples > counts.Members/2:
		l.Warnings[warning.HoldsTars].Count++
	}
	return data, id, counts, nil
}

func (l *List) write() *section.Writer {
	w := section.NewWriter(l.Arena)
	nextDir := 0
	writeDirsBefore := func(entry int) {
		for ; nextDir < l.listedDirs.Len() && int(l.listedDirs.At(nextDir).Member) == entry; nextDir++ {
			w.AddExtra(*l.listedDirs.At(nextDir))
		}
	}
	// For an entry that follows another in its sample, this holds that other's number as a member.
	follows := scratch.Make[uint32](l.Arena, l.entries.Len())
	for i, e := range l.entries.All() {
		writeDirsBefore(i)
		if e.replaced {
			continue
		}
		number := l.writeEntry(w, i)
		if int(e.first) != i {
			w.SetNextInSample(follows[i], number)
		}
		if e.next != 0 {
			follows[e.next] = number
		}
	}
	writeDirsBefore(l.entries.Len())
	return w
}

// writeEntry returns the number that entry i gets as a member.
func (l *List) writeEntry(w *section.Writer, i int) uint32 {
	e := l.entries.At(i)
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
