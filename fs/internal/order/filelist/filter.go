package filelist

import (
	"path"
	"slices"
	"strings"

	"shardfs/index"
)

// A Filter chooses files by the ends of their names. The zero Filter takes all.
type Filter struct {
	Images bool // those that ImageFolder takes

	// Otherwise a name must end in the first SuffixLen bytes of Suffix.
	Suffix    [30]byte
	SuffixLen uint8
}

func (f *Filter) accepts(name string) bool {
	if f.Images {
		return index.IsImage(name)
	}
	start := len(name) - int(f.SuffixLen)
	return start >= 0 && name[start:] == string(f.Suffix[:f.SuffixLen])
}

// String is what the files are called.
func (f Filter) String() string {
	switch {
	case f.Images:
		return "images"
	case f.SuffixLen > 0:
		return string(f.Suffix[:f.SuffixLen]) + " files"
	}
	return "files"
}

// maxFilters bounds the filters that are tried at once.
const maxFilters = 6

// filtersFor returns the filters that a loader may have used to find some files, the likeliest first.
// For a.left.jpg those are images, *.jpg, *.left.jpg and all files.
func filtersFor(names []string) []Filter {
	var filters []Filter
	uses := map[Filter]int{}
	add := func(f Filter) {
		if uses[f] == 0 {
			filters = append(filters, f)
		}
		uses[f]++
	}
	addSuffix := func(suffix string) {
		var f Filter
		if suffix != "" && len(suffix) <= len(f.Suffix) {
			f.SuffixLen = uint8(copy(f.Suffix[:], suffix))
			add(f)
		}
	}
	for _, name := range names {
		if index.IsImage(name) {
			add(Filter{Images: true})
		}
		extension := path.Ext(name)
		addSuffix(extension)
		if firstDot := strings.IndexByte(name, '.'); firstDot >= 0 && name[firstDot:] != extension {
			addSuffix(name[firstDot:])
		}
	}
	filters = slices.DeleteFunc(filters, func(f Filter) bool { return uses[f] < minReads })
	return append(filters[:min(len(filters), maxFilters-1)], Filter{})
}
