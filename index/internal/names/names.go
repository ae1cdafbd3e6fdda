// Package names owns the rules for members' paths: how they are cleaned and limited, which
// belong to a sample, where a key ends, and how a name that repeats is marked. It works on
// strings alone, and does not decide which names need a mark.
package names

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// Limits on paths. A name with all its marks must stay within the 1024 bytes that FUSE carries.
const (
	MaxPathSize       = 4096
	MaxDepth          = 256
	MaxMarkedNameSize = 1024

	maxNameSize = 512
	maxMarkSize = 200
)

// StaysLink is the PAX comment of a symlink that is not to be replaced by the file that it leads to.
const StaysLink = "shardfs: stays a link"

// Clean returns a member's path below the root. It reports false if the path leaves the root.
func Clean(name string) (string, bool) {
	p := path.Clean(strings.TrimLeft(name, "/"))
	return p, p != "." && p != ".." && !strings.HasPrefix(p, "../")
}

// CheckLimits returns an error if a path is too long or too deep.
func CheckLimits(p string) error {
	if len(p) <= maxNameSize {
		return nil
	}
	if len(p) > MaxPathSize {
		return fmt.Errorf("the path of member %.80q... exceeds the limit of %d bytes; pack it with shorter ones", p, MaxPathSize)
	}
	if strings.Count(p, "/") > MaxDepth {
		return fmt.Errorf("the path of member %.80q... exceeds the limit of %d directories; pack it with fewer", p, MaxDepth)
	}
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > maxNameSize {
			return fmt.Errorf("the name %.80q... exceeds the limit of %d bytes; pack it with shorter ones", name, maxNameSize)
		}
	}
	return nil
}

// Split is like path.Split, but dir does not end in a slash.
func Split(p string) (dir, name string) {
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 0)], p[i+1:]
}

// InSample reports whether a member with this clean path belongs to a sample.
func InSample(p string) bool {
	top, _, _ := strings.Cut(p, "/")
	_, name := Split(p)
	hidden := strings.HasPrefix(p, ".") || strings.Contains(p, "/.")
	return !hidden && top != "__MACOSX" && !IsMetadata(top) && strings.Contains(name, ".")
}

// IsMetadata reports whether a top-level name has the form __name__, which webdataset skips.
func IsMetadata(top string) bool {
	return len(top) >= 4 && strings.HasPrefix(top, "__") && strings.HasSuffix(top, "__")
}

// A KeyDot says which dot of a file name ends the key: a.seg.png has the key a with FirstDot,
// and a.seg with LastDot. A dot that starts the name does not count. Members that are in no
// sample always use FirstDot.
type KeyDot bool

// The choices of KeyDot.
const (
	FirstDot KeyDot = false
	LastDot  KeyDot = true
)

// Key cuts a file name at its key dot.
func (d KeyDot) Key(name string) string {
	find := strings.IndexByte
	if d == LastDot {
		find = strings.LastIndexByte
	}
	i := find(name[min(1, len(name)):], '.')
	if i < 0 {
		return name
	}
	return name[:i+1]
}

// KeyPath is Key for a whole path.
func (d KeyDot) KeyPath(p string) string {
	_, name := Split(p)
	return p[:len(p)-len(name)+len(d.Key(name))]
}

// Extension returns what follows the key and its dot.
func (d KeyDot) Extension(p string) string { return p[min(len(d.KeyPath(p))+1, len(p)):] }

// WithMark puts a mark at the end of the key of a name or path: a.jpg becomes a~2.jpg.
func (d KeyDot) WithMark(p, mark string) string {
	if mark == "" {
		return p
	}
	key := d.KeyPath(p)
	return key + mark + p[len(key):]
}

// EndsIn reports whether the last part of an extension is the given one, ignoring case.
// For example, seg.PNG ends in png.
func EndsIn(extension, last string) bool {
	return strings.EqualFold(extension[strings.LastIndexByte(extension, '.')+1:], last)
}

// NumberMark returns the mark for the nth use of a name: none for the first, then ~2, ~3 and so on.
func NumberMark(n uint64) string {
	if n < 2 {
		return ""
	}
	return "~" + strconv.FormatUint(n, 10)
}

var markEscaper = strings.NewReplacer("/", "~", ".", "_")

// StemMark returns the mark that tells a shard's members from those of earlier shards.
func StemMark(stem string) string {
	stem = Shorten(stem, maxMarkSize)
	if strings.ContainsAny(stem, "/.") {
		stem = markEscaper.Replace(stem)
	}
	return "~" + stem
}

// Shorten cuts a name that is longer than size, and ends it with a hash of the whole name.
func Shorten(name string, size int) string {
	const hashSize = 1 + 16
	if len(name) <= size {
		return name
	}
	return fmt.Sprintf("%s-%016x", strings.ToValidUTF8(name[:size-hashSize], ""), xxh3.HashString(name))
}
