package index

import (
	"fmt"
	"path"
	"strings"
)

// maxHops is how many links the kernel follows in one path.
const maxHops = 40

type link struct {
	target  string
	hard    bool
	earlier int32 // the entry that it is bound to from the start, or -1

	// stays is set if the link leads to no member, and shows as a symlink.
	stays bool
}

// from returns the path that the link names, from the root, without cleaning.
func (l *link) from(p string) (string, bool) {
	if l.hard {
		return cleanPath(l.target)
	}
	dir, _ := splitPath(p)
	return dir + "/" + l.target, l.target != "" && l.target[0] != '/'
}

// earlierTarget binds a hard link to the member that has its target's name at
// that point, as tar does. A symlink to a sample's member is bound likewise,
// because a repeat of that name would be another sample's.
func (d *draft) earlierTarget(p string, l *link) int32 {
	if target, ok := l.from(p); ok {
		if i, ok := d.walk(target, new(int)); ok && (l.hard || d.entries[i].inSample) {
			return i
		}
	}
	return -1
}

// resolveLinks gives each link the content of the member that it leads to.
func (d *draft) resolveLinks() error {
	for i := range d.entries {
		e := &d.entries[i]
		if e.link == nil {
			continue
		}
		if target, ok := d.follow(int32(i)); ok {
			e.content = d.entries[target].content
			continue
		}
		if e.inSample {
			return fmt.Errorf("member %q is a link to %q, which is no file of this shard; pack it again with tar --dereference",
				e.path, e.link.target)
		}
		if len(e.link.target) >= maxPathSize {
			return fmt.Errorf("the target of link %q exceeds the limit of %d bytes", e.path, maxPathSize)
		}
		e.link.stays = true
	}
	return nil
}

// follow returns the regular member at the end of a chain of links.
func (d *draft) follow(i int32) (int32, bool) {
	for hops := 0; hops <= maxHops; {
		e := &d.entries[i]
		if e.link == nil {
			return i, true
		}
		if e.link.earlier >= 0 {
			i = e.link.earlier // always backwards, so this ends
			continue
		}
		hops++
		target, ok := e.link.from(e.path)
		if ok {
			i, ok = d.walk(target, &hops)
		}
		if !ok {
			break
		}
	}
	return 0, false
}

// walk finds the entry at a path, through symlinks to directories on the way.
func (d *draft) walk(rest string, hops *int) (int32, bool) {
	at := ""
	for more := true; more; {
		var name string
		name, rest, more = strings.Cut(rest, "/")
		at = path.Join(at, name)
		if at == ".." {
			return 0, false
		}
		i, found := d.byPath[at]
		if !more {
			return i, found && name != "" && name != "."
		}
		if found && d.entries[i].link != nil && !d.entries[i].link.hard {
			target, ok := d.entries[i].link.from(at)
			if *hops++; !ok || *hops > maxHops {
				return 0, false
			}
			at, rest = "", target+"/"+rest
		}
	}
	return 0, false
}

// shownTarget is what readlink gives for a link at p that stays one.
func (l *link) shownTarget(p string) string {
	if !l.hard {
		return l.target
	}
	return strings.Repeat("../", strings.Count(p, "/")) + strings.TrimLeft(l.target, "/")
}
