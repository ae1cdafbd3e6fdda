package index

import (
	"fmt"
	"slices"
	"strconv"
)

// A note records one kind of oddity, so that every mount can warn of it without
// scanning again.
type note struct {
	count   uint64
	example string
}

type noteKind int

// These numbers are stored: add to the end.
const (
	noteUnfinished noteKind = iota
	noteNoSamples
	noteEscapes
	noteSpecial
	noteMemberRepeats
	noteFileReplaced
	noteKeyRepeats
	noteFileRepeats
	noteNameTaken
	noteJoined
	noteEmpty
	noteHoldsTars
	noteLabelGap
	noteNotNumbers
	noteHiddenImage
	noteFlatNameTaken
	noteFlawed // for Labelling alone
	noteDeepSamples
	noteSplitDirs
	noteNotImages // for Labelling alone
	noteDanglingLink
	noteBackslash
	noteKinds
)

// classNotes matter only where classes are shown.
var classNotes = []noteKind{noteLabelGap, noteNotNumbers, noteHiddenImage, noteFlatNameTaken, noteDeepSamples, noteSplitDirs}

type notes [noteKinds]note

func (n *notes) add(kind noteKind, example func() string) {
	if n[kind].count++; n[kind].count == 1 {
		n[kind].example = example()
	}
}

func quoted(path string) func() string {
	return func() string { return strconv.Quote(path) }
}

const notForWids = "; shardindex.json leaves such a shard out, since wids would misread it"

// warnings says, for each kind, what is counted and what follows from it.
var warnings = [noteKinds]struct{ one, many, consequence string }{
	noteUnfinished: {"shard has no proper end marker", "shards have no proper end marker",
		"a shard that was cut or zeroed from between two members looks the same, so check the sample counts"},
	noteNoSamples: {"shard has files but no samples", "shards have files but no samples",
		"a sample's members need a dot in their name and no hidden part in their path"},
	noteEscapes: {"member has a path that leaves the root", "members have paths that leave the root",
		"such members are left out"},
	noteSpecial: {"member is a device or FIFO", "members are devices or FIFOs",
		"such members are left out"},
	noteMemberRepeats: {"sample repeats a member's name within its shard", "samples repeat a member's name within their shard",
		"a repeat is keyed <key>~2, <key>~3 and so on" + notForWids},
	noteFileReplaced: {"file outside samples repeats within its shard", "files outside samples repeat within their shard",
		"the last of a name wins, as with tar" + notForWids},
	noteKeyRepeats: {"sample repeats a key of an earlier shard", "samples repeat a key of an earlier shard",
		"files/ and classes/ show a repeat as <key>~<stem>.<ext>"},
	noteFileRepeats: {"file outside samples repeats a name of an earlier shard", "files outside samples repeat a name of an earlier shard",
		"files/ marks a repeat with ~<stem>"},
	noteNameTaken: {"name is taken by a directory or a marked name", "names are taken by a directory or a marked name",
		"such a name gets ~2, ~3 and so on"},
	noteJoined: {"shard has members after an end marker", "shards have members after an end marker",
		"they are shown, as for archives joined end to end, but a shard with a zeroed stretch looks the same, so check the sample counts" + notForWids},
	noteDanglingLink: {"link leads to nothing in its shard", "links lead to nothing in their shard",
		"such a link stays a link, and belongs to no sample"},
	noteBackslash: {"member has a backslash in its name", "members have backslashes in their names",
		"a backslash does not separate directories, so it is part of the key, a dot before it ends the key, and [Config.Label] dir finds no class; " +
			`take labels with [Config.Label] 'regex:([^\\]+)\\[^\\]*$', or pack the files again with slashes`},
	noteEmpty:     {"shard has no files", "shards have no files", "check that it was meant to be empty"},
	noteHoldsTars: {"shard holds tar files", "shards hold tar files", "if those are the shards, add [Config.Nested]"},
	noteLabelGap: {"gap is in the labels", "gaps are in the labels",
		"ImageFolder numbers the classes that there are from 0, so its numbers differ from the labels after the gap"},
	noteNotNumbers: {"label is no whole number, as the others are", "labels are no whole numbers, as the others are",
		"so none is padded, and ImageFolder sorts them as text and gives them other numbers"},
	noteHiddenImage: {"sample has an image that classes/ does not show", "samples have images that classes/ does not show",
		"if those are samples of their own, use [Config.LastDot]; or choose among them with the whole extension, as in [Config.Main] left.jpg"},
	noteFlatNameTaken: {"name in classes/ is taken", "names in classes/ are taken", "such a name gets ~2, ~3 and so on"},
	noteDeepSamples: {"sample lies below its class's directory", "samples lie below their class's directory",
		"for the directory that holds a sample, use [Config.Label] 'regex:([^/]+)/[^/]*$'"},
	noteSplitDirs: {"further split is in the members' paths", "further splits are in the members' paths",
		"classes/ merges them, so read each from its directory in files/, or label only one with [Config.Label] regex:EXPR and [MountConfig.DropUnlabelled]"},
}

// Warnings returns one message for each kind of oddity that the shards have.
func (x *Index) Warnings() []string { return sentences(x.Oddities()) }

// EndWarnings returns those of the Warnings that say that members may be missing.
func (x *Index) EndWarnings() []string {
	return x.warnings(func(kind noteKind) bool {
		return kind == noteUnfinished || kind == noteJoined || kind == noteEscapes || kind == noteDanglingLink || kind == noteFileReplaced
	})
}

func (x *Index) warnings(wanted func(noteKind) bool) []string {
	return sentences(x.current.Load().oddities(wanted))
}

// An Oddity is one of the Warnings in its parts.
type Oddity struct {
	Evidence, Consequence string
	IsRepeat              bool // of keys
}

// Oddities returns the Warnings in their parts.
func (x *Index) Oddities() []Oddity {
	return x.current.Load().oddities(func(kind noteKind) bool { return !slices.Contains(classNotes, kind) })
}

func sentences(oddities []Oddity) (messages []string) {
	for _, o := range oddities {
		messages = append(messages, o.Evidence+"; "+o.Consequence)
	}
	return messages
}

func (c *catalog) oddities(wanted func(noteKind) bool) (found []Oddity) {
	for kind, words := range warnings {
		sum := c.notes[kind]
		for i := range c.shards {
			n := c.shards[i].notes[kind]
			if sum.count == 0 && n.count > 0 {
				sum.example = c.shards[i].name
				if n.example != "" {
					sum.example = n.example + " in " + sum.example
				}
			}
			sum.count += n.count
		}
		if sum.count == 0 || !wanted(noteKind(kind)) || words.one == "" {
			continue
		}
		o := Oddity{fmt.Sprintf("1 %s (%s)", words.one, sum.example), words.consequence, noteKind(kind) == noteMemberRepeats || noteKind(kind) == noteKeyRepeats}
		if sum.count > 1 {
			o.Evidence = fmt.Sprintf("%d %s (first: %s)", sum.count, words.many, sum.example)
		}
		found = append(found, o)
	}
	return found
}
