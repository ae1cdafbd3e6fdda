package memberlist

import (
	"errors"
	"fmt"
	"iter"
	"path"
	"strings"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// This file resolves the links of a tar as extracting it would.

// maxHops is how many symlinks the kernel follows in one path.
const maxHops = 40

// A Link is a hard link or a symlink.
type Link struct {
	// Stays keeps a symlink from standing for the file that it leads to.
	Stays bool

	target  string
	hard    bool
	modTime int64

	// bound is the entry that the link stands for whatever comes later in the
	// shard, or noEntry.
	bound int32

	// showsAsSymlink is set if the link leads to no file.
	// dangles is set if it leads to no directory either.
	showsAsSymlink, dangles bool
}

// NewLink returns a link to a target as the shard spells it.
func NewLink(target string, hard bool, modTime int64) *Link {
	return &Link{target: target, hard: hard, modTime: modTime, bound: noEntry}
}

// extraOf describes a link for those who extract the shard.
func (l *List) extraOf(k *Link) section.Extra {
	if k.hard && k.bound != noEntry {
		target := l.entry(k.bound)
		if target.replaced && target.Link != nil && target.Link.hard {
			return l.extraOf(target.Link) // the section will not have the link in between
		}
	}
	e := section.Extra{Kind: section.SymbolicLink, Text: k.target, ModTime: k.modTime}
	switch {
	case k.hard && k.bound == noEntry:
		e.Kind = section.OutsideHardLink
	case k.hard:
		e.Kind = section.HardLink
	}
	return e
}

func (e *Entry) isSymlink() bool { return e.Link != nil && !e.Link.hard }

// targetPath returns the path that a link at p names. The path starts at the shard's root and
// may hold "..". It reports false for a target outside the shard.
func (k *Link) targetPath(p string) (string, bool) {
	if k.hard {
		return names.Clean(k.target)
	}
	dir, _ := names.Split(p)
	return dir + "/" + k.target, k.target != "" && k.target[0] != '/'
}

// shownTarget is what readlink gives for a link at p that stays one.
func (k *Link) shownTarget(p string) string {
	if !k.hard {
		return k.target
	}
	return strings.Repeat("../", strings.Count(p, "/")) + strings.TrimLeft(k.target, "/")
}

// bind ties a new link to an earlier entry where tar or the naming rules call for that.
func (l *List) bind(e *Entry) {
	if e.Link.hard {
		target := l.targetOf(e)
		if target == noEntry {
			return
		}
		e.inode = l.entry(target).inode
		original := l.entry(e.inode).Link
		if original == nil || original.hard {
			e.Link.bound = target
			return
		}
		// A hard link to a symlink is a second symlink with the same text. It leads
		// wherever that text does from its own directory.
		e.Link = &Link{Stays: original.Stays, target: original.target, modTime: original.modTime, bound: noEntry}
	}
	// A later member with the target's name starts another sample, so the link keeps this one.
	target := l.targetOf(e)
	if target != noEntry && l.entry(target).InSample {
		e.Link.bound = target
	}
}

// targetOf returns the entry that a link names so far, which may be a link too.
func (l *List) targetOf(e *Entry) int32 {
	target, ok := l.resolveTarget(e, new(int))
	if !ok {
		return noEntry
	}
	return l.entryAt(target)
}

func (l *List) resolveTarget(e *Entry, hops *int) (string, bool) {
	target, ok := e.Link.targetPath(e.Path)
	if !ok {
		return "", false
	}
	return l.resolve(target, hops)
}

// resolve follows the symlinks among the directories of p, but not one at its end. It
// reports false if one of those directories is not in the shard.
func (l *List) resolve(p string, hops *int) (string, bool) {
	dir := ""
	for {
		name, rest, more := strings.Cut(p, "/")
		at := strings.TrimPrefix(path.Join("/", dir, name), "/")
		switch {
		case name == ".." && dir == "":
			return "", false
		case !more:
			return at, true
		case l.isDir(at):
			dir = at
			p = rest
			continue
		}
		i := l.entryAt(at)
		if i == noEntry || !l.entry(i).isSymlink() || *hops >= maxHops {
			return "", false
		}
		*hops++
		target, ok := l.entry(i).Link.targetPath(at)
		if !ok {
			return "", false
		}
		dir = ""
		p = target + "/" + rest
	}
}

// ExtractedPath returns where tar puts a member. After the symlink alias -> real, for
// example, it writes alias/a.jpg to real/a.jpg.
func (l *List) ExtractedPath(p string) string {
	dir, name := names.Split(p)
	if !l.hasSymlinks || l.isDir(dir) {
		return p
	}
	dir = l.ExtractedPath(dir)
	resolved, ok := l.resolve(dir+"/", new(int))
	if ok {
		dir = resolved
	}
	return path.Join(dir, name)
}

// links yields the entries that are links.
func (l *List) links() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		if !l.hasLinks {
			return
		}
		for _, e := range l.entries.All() {
			if e.Link != nil && !yield(e) {
				return
			}
		}
	}
}

// resolveLinks gives each link the content of the file that it leads to. A link that
// leads to no file stays a symlink, and belongs to no sample.
func (l *List) resolveLinks() error {
	for e := range l.links() {
		if len(e.Link.target) >= names.MaxPathSize {
			return fmt.Errorf("the target of link %q exceeds the limit of %d bytes", e.Path, names.MaxPathSize)
		}
		file, isDir := l.follow(e)
		if file != nil && !e.Link.Stays {
			e.Content = file.Content
			continue
		}
		if e.Link.Stays && e.InSample {
			l.Warnings.AddPath(warning.KeptLink, e.Path)
		}
		e.Link.showsAsSymlink = true
		e.Link.dangles = !isDir && !e.Link.Stays
		e.InSample = false
		e.Dot = names.FirstDot
	}
	return nil
}

// follow returns the file at the end of a chain of links. If there is none, it reports
// whether the chain ends in a directory.
func (l *List) follow(e *Entry) (file *Entry, isDir bool) {
	hops := 0
	for e.Link != nil {
		next := e.Link.bound // always an earlier entry, so it cannot make a loop
		if next == noEntry {
			hops++
			target, ok := l.resolveTarget(e, &hops)
			if !ok || hops > maxHops {
				return nil, false
			}
			next = l.entryAt(target)
			if next == noEntry {
				return nil, l.isDir(target)
			}
		}
		e = l.entry(next)
	}
	return e, false
}

// warnOfDanglingLinks counts the links that show in the mount and lead nowhere.
func (l *List) warnOfDanglingLinks() {
	for e := range l.links() {
		if e.Link.dangles && !e.replaced {
			l.Warnings.Add(warning.DanglingLink, func() string { return fmt.Sprintf("%q -> %q", e.Path, e.Link.target) })
		}
	}
}

var errUnreachable = errors.New("the link's target cannot be read")

// labelLinks gives each link the label that its own extension calls for, and not its target's.
func (l *List) labelLinks(read ReadFunc) error {
	for e := range l.links() {
		if !e.InSample {
			continue
		}
		extension := e.Dot.Extension(e.Path)
		label, err := l.Labels.FromMember(extension, e.Size, func() ([]byte, error) {
			if read == nil || e.Runs != nil {
				return nil, errUnreachable
			}
			return read(e.Offset, int(e.Size))
		})
		if errors.Is(err, errUnreachable) {
			label = labels.ForUnreachableLink(extension, e.Label)
		} else if err != nil {
			return err
		}
		e.Label = label
	}
	return nil
}
