package index

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// This file resolves the links of a tar as extracting it would.

// maxHops is how many symlinks the kernel follows in one path.
const maxHops = 40

// noEntry stands where the number of an entry would.
const noEntry = -1

type link struct {
	target string
	hard   bool

	// bound is the entry that the link stands for whatever comes later in the
	// shard, or noEntry.
	bound int32

	// stays is set if the link leads to no file, and so shows as a symlink.
	// dangles is set if it leads to no directory either.
	stays, dangles bool
}

// from returns the path that a link at p names. The path starts at the shard's root and
// may hold "..". It reports false for a target outside the shard.
func (l *link) from(p string) (string, bool) {
	if l.hard {
		return cleanPath(l.target)
	}
	dir, _ := splitPath(p)
	return dir + "/" + l.target, l.target != "" && l.target[0] != '/'
}

// shownTarget is what readlink gives for a link at p that stays one.
func (l *link) shownTarget(p string) string {
	if !l.hard {
		return l.target
	}
	return strings.Repeat("../", strings.Count(p, "/")) + strings.TrimLeft(l.target, "/")
}

// bind ties a new link to an earlier entry where tar or the naming rules call for that.
func (d *draft) bind(e *entry) {
	if e.link.hard {
		target := d.targetOf(e)
		if target == noEntry {
			return
		}
		e.inode = d.entries[target].inode
		original := d.entries[e.inode].link
		if original == nil || original.hard {
			e.link.bound = target
			return
		}
		// A hard link to a symlink is a second symlink with the same text. It leads
		// wherever that text does from its own directory.
		e.link = &link{target: original.target, bound: noEntry}
	}
	// If the name of a sample's member comes again, that is another sample.
	target := d.targetOf(e)
	if target != noEntry && d.entries[target].inSample {
		e.link.bound = target
	}
}

// targetOf returns the entry that a link names so far, which may be a link too.
func (d *draft) targetOf(e *entry) int32 {
	target, ok := d.resolveTarget(e, new(int))
	if !ok {
		return noEntry
	}
	return d.entryAt(target)
}

func (d *draft) resolveTarget(e *entry, hops *int) (string, bool) {
	target, ok := e.link.from(e.path)
	if !ok {
		return "", false
	}
	return d.resolve(target, hops)
}

// resolve follows the symlinks among the directories of p, but not one at its end. It
// reports false if one of those directories is not in the shard.
func (d *draft) resolve(p string, hops *int) (string, bool) {
	dir := ""
	for {
		name, rest, more := strings.Cut(p, "/")
		at := strings.TrimPrefix(path.Join("/", dir, name), "/")
		switch {
		case name == ".." && dir == "":
			return "", false
		case !more:
			return at, true
		case d.isDir(at):
			dir = at
			p = rest
			continue
		}
		i := d.entryAt(at)
		if i == noEntry || !d.entries[i].isSymlink() || *hops >= maxHops {
			return "", false
		}
		*hops++
		target, ok := d.entries[i].link.from(at)
		if !ok {
			return "", false
		}
		dir = ""
		p = target + "/" + rest
	}
}

// extractedPath returns where tar puts a member. After the symlink alias -> real, for
// example, it writes alias/a.jpg to real/a.jpg.
func (d *draft) extractedPath(p string) string {
	dir, name := splitPath(p)
	if !d.hasSymlinks || d.isDir(dir) {
		return p
	}
	dir = d.extractedPath(dir)
	resolved, ok := d.resolve(dir+"/", new(int))
	if ok {
		dir = resolved
	}
	return path.Join(dir, name)
}

// resolveLinks gives each link the content of the file that it leads to. A link that
// leads to no file stays a symlink, and belongs to no sample.
func (d *draft) resolveLinks() error {
	for i := range d.entries {
		e := &d.entries[i]
		if e.link == nil {
			continue
		}
		file, isDir := d.follow(e)
		if file != nil {
			e.content = file.content
			continue
		}
		if len(e.link.target) >= maxPathSize {
			return fmt.Errorf("the target of link %q exceeds the limit of %d bytes", e.path, maxPathSize)
		}
		e.link.stays = true
		e.link.dangles = !isDir
		e.inSample = false
		e.dot = firstDot
	}
	return nil
}

// follow returns the file at the end of a chain of links. If there is none, it reports
// whether the chain ends in a directory.
func (d *draft) follow(e *entry) (file *entry, isDir bool) {
	hops := 0
	for e.link != nil {
		next := e.link.bound // always an earlier entry, so it cannot make a loop
		if next == noEntry {
			hops++
			target, ok := d.resolveTarget(e, &hops)
			if !ok || hops > maxHops {
				return nil, false
			}
			next = d.entryAt(target)
			if next == noEntry {
				return nil, d.isDir(target)
			}
		}
		e = &d.entries[next]
	}
	return e, false
}

// noteDanglingLinks counts the links that show in the mount and lead nowhere.
func (d *draft) noteDanglingLinks() {
	for i := range d.entries {
		e := &d.entries[i]
		if e.link != nil && e.link.dangles && !e.replaced {
			d.notes.add(noteDanglingLink, func() string { return fmt.Sprintf("%q -> %q", e.path, e.link.target) })
		}
	}
}

// checkDanglingLinks returns damage if a link that leads nowhere is named as the main
// member of a sample would be. That sample is lost.
func checkDanglingLinks(data []byte, info *shardInfo, main []string) error {
	if info.notes[noteDanglingLink].count == 0 {
		return nil
	}
	s := sectionOf(data, info)
	for n := range s.members.Len() {
		row := s.members.Row(n)
		if row.Get(colFlags)&flagDangling == 0 {
			continue
		}
		p := s.path(row)
		hasExtension := func(extension string) bool {
			return strings.HasSuffix(strings.ToLower(p), "."+strings.ToLower(extension))
		}
		if InSample(p) && slices.ContainsFunc(main, hasExtension) {
			return damage{fmt.Errorf("member %q is a link to %q, which is no file of this shard; pack it again with tar --dereference",
				p, s.linkTarget(row))}
		}
	}
	return nil
}

// mayHaveWrongLinks reports whether a section from before format version 3 may differ
// from a new scan. Those versions resolved a hard link to a symlink from the symlink's
// directory, took a hard link to itself for a repeat, and did not write members through
// a linked directory. A section does not say which kind a link was, so this errs on the
// side of true.
func (f *file) mayHaveWrongLinks(shard int) (suspect bool) {
	info := &f.shards[shard]
	if f.version >= 3 || info.format != tarFormat {
		return false
	}
	namesRepeat := info.notes[noteMemberRepeats].count+info.notes[noteFileReplaced].count+info.notes[noteNameTaken].count > 0
	// A section that is damaged is scanned again when it is used.
	_ = guard(func() {
		s := f.section(shard)
		if info.checked != 0 && s.members.IsZero(colWitnessSize) {
			return // it has no links
		}
		hasLinks, sharedAcrossDirs := s.surveyLinks()
		suspect = sharedAcrossDirs || hasLinks && namesRepeat
	})
	return suspect
}

// surveyLinks reports whether the section has any link, and whether one link may be a
// second name of another that lies in a different directory.
func (s *section) surveyLinks() (hasLinks, sharedAcrossDirs bool) {
	type names struct {
		count, dir  uint64
		severalDirs bool
	}
	byOffset := map[uint64]names{}
	symlinks := map[string]bool{}
	var targets []string
	for n := range s.members.Len() {
		row := s.members.Row(n)
		if row.Get(colFlags)&flagSymlink != 0 {
			p := s.path(row)
			symlinks[p] = true
			targets = append(targets, path.Join(path.Dir(p), s.linkTarget(row)))
			continue
		}
		seen := byOffset[row.Get(colOffset)]
		dir := row.Get(colParent)
		seen = names{count: seen.count + 1, dir: dir, severalDirs: seen.severalDirs || seen.count > 0 && seen.dir != dir}
		byOffset[row.Get(colOffset)] = seen
		hasLinks = hasLinks || seen.count > 1 || row.Get(colWitnessSize) > 0
		// It takes three names: a file, a symlink to it, and a hard link to that.
		sharedAcrossDirs = sharedAcrossDirs || seen.count > 2 && seen.severalDirs
	}
	leadsToSymlink := slices.ContainsFunc(targets, func(target string) bool { return symlinks[target] })
	return hasLinks || len(symlinks) > 0, sharedAcrossDirs || leadsToSymlink
}
