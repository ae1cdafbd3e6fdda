package index

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"shardfs/index/internal/table"
)

// Limits on paths. A name with all its marks must stay within the 1024 bytes
// that FUSE carries.
const (
	maxNameSize = 512
	maxPathSize = 4096
	maxDepth    = 256
	maxMarkSize = 200
)

// cleanPath returns a member's path below the root, or false if it has none.
func cleanPath(name string) (string, bool) {
	p := path.Clean(strings.TrimLeft(name, "/"))
	return p, p != "." && p != ".." && !strings.HasPrefix(p, "../")
}

func checkPath(p string) error {
	if len(p) <= maxNameSize {
		return nil
	}
	if len(p) > maxPathSize {
		return fmt.Errorf("the path of member %.80q... exceeds the limit of %d bytes; pack it with shorter ones", p, maxPathSize)
	}
	if strings.Count(p, "/") > maxDepth {
		return fmt.Errorf("the path of member %.80q... exceeds the limit of %d directories; pack it with fewer", p, maxDepth)
	}
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > maxNameSize {
			return fmt.Errorf("the name %.80q... exceeds the limit of %d bytes; pack it with shorter ones", name, maxNameSize)
		}
	}
	return nil
}

// splitPath is path.Split without the slash.
func splitPath(p string) (dir, name string) {
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 0)], p[i+1:]
}

// InSample reports whether a member with this clean path belongs to a sample.
func InSample(p string) bool {
	top, _, _ := strings.Cut(p, "/")
	_, name := splitPath(p)
	hidden := p[0] == '.' || strings.Contains(p, "/.")
	return !hidden && top != "__MACOSX" && !isMetadata(top) && strings.Contains(name, ".")
}

func isMetadata(top string) bool {
	return len(top) >= 4 && strings.HasPrefix(top, "__") && strings.HasSuffix(top, "__")
}

// A keyDot says which dot of a file name ends a sample's key, and is where the
// name takes a mark. A dot that starts the name never does. Outside samples it is
// always the first.
type keyDot bool

const firstDot, lastDot keyDot = false, true

func dotOf(row table.Row) keyDot { return row.Get(colFlags)&flagLastDot != 0 }

// stored is how the catalog says that a section depends on the choice.
func (d keyDot) stored() uint64 {
	if d == lastDot {
		return 2
	}
	return 1
}

// keyOf cuts a file name at its dot.
func (d keyDot) keyOf(name string) string {
	find := strings.IndexByte
	if d == lastDot {
		find = strings.LastIndexByte
	}
	if i := find(name[min(1, len(name)):], '.'); i >= 0 {
		return name[:i+1]
	}
	return name
}

// keyPath is keyOf for a whole path.
func (d keyDot) keyPath(p string) string {
	_, name := splitPath(p)
	return p[:len(p)-len(name)+len(d.keyOf(name))]
}

// extension returns what follows the key and its dot.
func (d keyDot) extension(p string) string { return p[min(len(d.keyPath(p))+1, len(p)):] }

// withMark puts a mark at the end of the key of a name or path.
func (d keyDot) withMark(p, mark string) string {
	if mark == "" {
		return p
	}
	key := d.keyPath(p)
	return key + mark + p[len(key):]
}

// numberMark tells the nth holder of a name from the first.
func numberMark(n uint64) string {
	if n < 2 {
		return ""
	}
	return "~" + strconv.FormatUint(n, 10)
}

var markEscaper = strings.NewReplacer("/", "~", ".", "_")

// stemMark tells a shard's members from those of earlier shards.
func stemMark(stem string) string {
	if len(stem) > maxMarkSize {
		stem = shorten(stem, maxMarkSize)
	}
	if strings.ContainsAny(stem, "/.") {
		stem = markEscaper.Replace(stem)
	}
	return "~" + stem
}
