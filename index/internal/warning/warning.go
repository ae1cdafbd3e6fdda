// Package warning owns the kinds of thing that a mount warns about, their counts and their
// wording. The counts are stored in the index, so that every mount can repeat the warnings
// without a scan. Other packages detect these things, and the caller logs them.
package warning

import (
	"fmt"
	"strconv"
)

// A Kind is one thing to warn about. The table of texts says what each means.
type Kind int

// These numbers are stored: add to the end.
const (
	NoEndMarker Kind = iota
	NoSamples
	PathEscapes
	SpecialFile
	MemberRepeats
	FileReplaced
	KeyRepeats
	FileRepeats
	NameTaken
	Concatenated
	EmptyShard
	HoldsTars
	LabelGap
	LabelNotNumber
	HiddenImage
	ClassFileNameTaken
	UnusableLabel // only counted: it has no text
	DeepSample
	SeveralSplits
	NotImage // only counted: it has no text
	DanglingLink
	Backslash
	KeptLink
	kindCount
)

// IsAboutClasses reports whether a kind matters only where classes are shown.
func (k Kind) IsAboutClasses() bool {
	switch k {
	case LabelGap, LabelNotNumber, HiddenImage, ClassFileNameTaken, DeepSample, SeveralSplits:
		return true
	}
	return false
}

// MayLoseMembers reports whether a kind means that members may be missing.
func (k Kind) MayLoseMembers() bool {
	return k == NoEndMarker || k == Concatenated || k == PathEscapes || k == DanglingLink || k == FileReplaced
}

// AffectsExtraction reports whether a kind means that an extracted tree may lack something.
func (k Kind) AffectsExtraction() bool {
	return k == NoEndMarker || k == Concatenated || k == PathEscapes || k == SpecialFile || k == FileReplaced
}

// A Tally says how often a kind came up, and describes the first case.
type Tally struct {
	Count   uint64
	Example string
}

// Tallies has a Tally for each Kind.
type Tallies [kindCount]Tally

// Add counts one case. It calls example only for the first case of a kind.
func (t *Tallies) Add(kind Kind, example func() string) {
	t[kind].Count++
	if t[kind].Count == 1 {
		t[kind].Example = example()
	}
}

// AddPath counts one case whose example is a path.
func (t *Tallies) AddPath(kind Kind, path string) {
	t.Add(kind, func() string { return strconv.Quote(path) })
}

// Has reports whether a kind came up. It takes nil for no tallies.
func (t *Tallies) Has(kind Kind) bool { return t != nil && t[kind].Count > 0 }

// OrNil returns a copy, or nil if nothing came up.
func (t *Tallies) OrNil() *Tallies {
	if *t == (Tallies{}) {
		return nil
	}
	return new(*t)
}

// AddShard adds the tallies of one shard, which may be nil, to those of a dataset. Its examples name the shard.
func (t *Tallies) AddShard(name string, shard *Tallies) {
	if shard == nil {
		return
	}
	for kind, tally := range shard {
		sum := &t[kind]
		if sum.Count == 0 && tally.Count > 0 {
			sum.Example = name
			if tally.Example != "" {
				sum.Example = tally.Example + " in " + name
			}
		}
		sum.Count += tally.Count
	}
}

// A Warning is the message for one kind, in its parts.
type Warning struct {
	Kind                  Kind
	Evidence, Consequence string
}

// Warnings returns a warning for each wanted kind that came up.
func (t *Tallies) Warnings(wanted func(Kind) bool) (found []Warning) {
	for kind := range kindCount {
		tally := t[kind]
		text := texts[kind]
		if tally.Count == 0 || !wanted(kind) || text.one == "" {
			continue
		}
		evidence := fmt.Sprintf("1 %s (%s)", text.one, tally.Example)
		if tally.Count > 1 {
			evidence = fmt.Sprintf("%d %s (first: %s)", tally.Count, text.many, tally.Example)
		}
		found = append(found, Warning{kind, evidence, text.consequence})
	}
	return found
}

// Messages returns the Warnings as sentences.
func (t *Tallies) Messages(wanted func(Kind) bool) (messages []string) {
	for _, w := range t.Warnings(wanted) {
		messages = append(messages, w.Evidence+"; "+w.Consequence)
	}
	return messages
}

const notForWids = "; shardindex.json leaves such a shard out, since wids would misread it"

// texts says, for each kind, what is counted and what follows from it.
var texts = [kindCount]struct{ one, many, consequence string }{
	NoEndMarker: {"shard has no proper end marker", "shards have no proper end marker",
		"a shard that was cut or zeroed from between two members looks the same, so check the sample counts"},
	NoSamples: {"shard has files but no samples", "shards have files but no samples",
		"a sample's members need a dot in their name and no hidden part in their path"},
	PathEscapes: {"member has a path that leaves the root", "members have paths that leave the root",
		"such members are left out"},
	SpecialFile: {"member is a device or FIFO", "members are devices or FIFOs",
		"such members are left out"},
	MemberRepeats: {"sample repeats a member's name within its shard", "samples repeat a member's name within their shard",
		"a repeat is keyed <key>~2, <key>~3 and so on" + notForWids},
	FileReplaced: {"file outside samples repeats within its shard",
		"files outside samples repeat within their shard",
		"the last of a name wins, as with tar" + notForWids},
	KeyRepeats: {"sample repeats a key of an earlier shard", "samples repeat a key of an earlier shard",
		"files/ and classes/ show a repeat as <key>~<stem>.<ext>"},
	FileRepeats: {"file outside samples repeats a name of an earlier shard",
		"files outside samples repeat a name of an earlier shard",
		"files/ marks a repeat with ~<stem>"},
	NameTaken: {"name is taken by a directory or a marked name", "names are taken by a directory or a marked name",
		"such a name gets ~2, ~3 and so on"},
	Concatenated: {"shard has members after an end marker", "shards have members after an end marker",
		"they are shown, as for archives joined end to end, " +
			"but a shard with a zeroed stretch looks the same, so check the sample counts" + notForWids},
	DanglingLink: {"link leads to nothing in its shard", "links lead to nothing in their shard",
		"such a link stays a link, and belongs to no sample"},
	KeptLink: {"symbolic link is named as a sample's member", "symbolic links are named as samples' members",
		"[PackConfig.Exact] has kept such a link, so it belongs to no sample; pack without that to store the file that it leads to"},
	Backslash: {"member has a backslash in its name", "members have backslashes in their names",
		"a backslash does not separate directories, so it is part of the key, a dot before it ends the key, " +
			"and [Config.Label] dir finds no class; " +
			`take labels with [Config.Label] 'regex:([^\\]+)\\[^\\]*$', or pack the files again with slashes`},
	EmptyShard: {"shard has no files", "shards have no files", "check that it was meant to be empty"},
	HoldsTars:  {"shard holds tar files", "shards hold tar files", "if those are the shards, add [Config.Nested]"},
	LabelGap: {"gap is in the labels", "gaps are in the labels",
		"ImageFolder numbers the classes that there are from 0, so its numbers differ from the labels after the gap"},
	LabelNotNumber: {"label is no whole number, as the others are", "labels are no whole numbers, as the others are",
		"so none is padded, and ImageFolder sorts them as text and gives them other numbers"},
	HiddenImage: {"sample has an image that classes/ does not show", "samples have images that classes/ does not show",
		"if those are samples of their own, use [Config.LastDot]; " +
			"or choose among them with the whole extension, as in [Config.Main] left.jpg"},
	ClassFileNameTaken: {"name in classes/ is taken", "names in classes/ are taken", "such a name gets ~2, ~3 and so on"},
	DeepSample: {"sample lies below its class's directory", "samples lie below their class's directory",
		"for the directory that holds a sample, use [Config.Label] 'regex:([^/]+)/[^/]*$'"},
	SeveralSplits: {"further split is in the members' paths", "further splits are in the members' paths",
		"classes/ merges them, so read each from its directory in files/, " +
			"or label only one with [Config.Label] regex:EXPR and [MountConfig.DropUnlabelled]"},
}
