package index

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// Limits on paths. A name with all its marks must stay within the 1024 bytes
// that FUSE carries.
const (
	maxNameSize = 512
	maxPathSize = 4096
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
		return fmt.Errorf("the path of member %.80q... exceeds the limit of %d bytes", p, maxPathSize)
	}
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > maxNameSize {
			return fmt.Errorf("the name %.80q... exceeds the limit of %d bytes", name, maxNameSize)
		}
	}
	return nil
}

// splitPath is path.Split without the slash.
func splitPath(p string) (dir, name string) {
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 0)], p[i+1:]
}

// inSample reports whether a member with this clean path belongs to a sample.
func inSample(p string) bool {
	top, _, _ := strings.Cut(p, "/")
	_, name := splitPath(p)
	hidden := p[0] == '.' || strings.Contains(p, "/.")
	metadata := top == "__MACOSX" || len(top) >= 4 && strings.HasPrefix(top, "__") && strings.HasSuffix(top, "__")
	return !hidden && !metadata && strings.Contains(name, ".")
}

// keyOf cuts a file name at the first dot that does not start it. That ends a
// sample's key, and is where any name takes a mark.
func keyOf(name string) string {
	if i := strings.IndexByte(name[min(1, len(name)):], '.'); i >= 0 {
		return name[:i+1]
	}
	return name
}

// keyPath is keyOf for a whole path.
func keyPath(p string) string {
	_, name := splitPath(p)
	return p[:len(p)-len(name)+len(keyOf(name))]
}

// withMark puts a mark at the end of the key of a name or path.
func withMark(p, mark string) string {
	if mark == "" {
		return p
	}
	key := keyPath(p)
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
		stem = fmt.Sprintf("%s-%016x", strings.ToValidUTF8(stem[:maxMarkSize-17], ""), xxh3.HashString(stem))
	}
	if strings.ContainsAny(stem, "/.") {
		stem = markEscaper.Replace(stem)
	}
	return "~" + stem
}
