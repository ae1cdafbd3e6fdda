package listing

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// A Pattern chooses members. The empty one chooses all.
type Pattern string

// isGlob reports whether the pattern can match anything but its own text.
func (p Pattern) isGlob() bool { return strings.ContainsAny(string(p), `*?[\`) }

// matches tries a member's path and its key. The key is empty for a file outside samples. If the pattern has
// a ~, it also tries the names that the member may have in files/ and classes/, given its shard's stem.
func (p Pattern) matches(memberPath, key, stem string) bool {
	if p == "" || p.matchesNames(memberPath, key) {
		return true
	}
	if !p.hasMark() {
		return false
	}
	keyEnd := len(cmp.Or(key, names.FirstDot.KeyPath(memberPath)))
	for _, mark := range [...]string{"", names.StemMark(stem)} {
		markedKey := memberPath[:keyEnd] + mark
		marked := markedKey + memberPath[keyEnd:]
		if p.matchesNames(marked, markedKey) || p.matchesNames(strings.ReplaceAll(marked, "/", "~"), strings.ReplaceAll(markedKey, "/", "~")) {
			return true
		}
	}
	return false
}

func (p Pattern) hasMark() bool { return strings.Contains(string(p), "~") }

// matchesNames tries both with and without their directories. A text that equals the pattern matches, whatever it holds.
func (p Pattern) matchesNames(memberPath, key string) bool {
	_, name := names.Split(memberPath)
	_, bareKey := names.Split(key)
	for _, text := range [...]string{name, memberPath, key, bareKey} {
		isMatch, _ := path.Match(string(p), text) // a malformed pattern is only text
		if text != "" && (isMatch || text == string(p)) {
			return true
		}
	}
	return false
}

// candidates yields the members of a section that may match, in order.
func (p Pattern) candidates(s *section.Section, info *file.Shard) iter.Seq[uint64] {
	hasMarks := info.Warnings.Has(warning.MemberRepeats) || info.Warnings.Has(warning.NameTaken) || info.Warnings.Has(warning.FileReplaced)
	if p == "" || p.isGlob() || p.hasMark() || hasMarks {
		return func(yield func(uint64) bool) {
			for number := uint64(0); number < s.Len() && yield(number); number++ {
			}
		}
	}
	_, name := names.Split(string(p))
	var found []uint64
	for dir := range info.Dirs {
		if member, _ := s.Find(dir, name); member.IsMember() {
			found = append(found, member.Number())
		}
		if sample, _ := s.FindSample(dir, name); sample != 0 {
			for number := range s.SampleMembers(sample.Number()) {
				found = append(found, number)
			}
		}
	}
	slices.Sort(found)
	return slices.Values(slices.Compact(found))
}
