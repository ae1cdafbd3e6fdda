package view

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"shardfs/fs/internal/order/epochs"
	"shardfs/index"
)

//go:embed epochs.txt
var epochsREADME []byte

// IsData reports whether a node is the index's. If such a node is a file, it is a member or a shard.
func IsData(n index.Node) bool { return index.MinNode <= n && n < firstSplitNode }

func (t *Tree) addEpochs() {
	top := t.add(&ownNode{})
	t.link(Root, "epochs", top)
	t.link(top, "README", t.add(&ownNode{content: func() ([]byte, error) { return epochsREADME, nil }}))
	t.planDirs = map[index.Node]uint8{}
	for number, name := range t.cfg.Epochs.SetNames() {
		if name == "" {
			t.planDirs[top] = uint8(number)
			continue
		}
		t.link(top, name, t.add(&ownNode{}))
		for _, alias := range aliasesOf(name) {
			t.linkUnlisted(top, alias, t.add(&ownNode{}))
		}
		for _, name := range append(aliasesOf(name), name) {
			t.planDirs[t.own[top].children[name]] = uint8(number)
		}
	}

	// by-shard/.numbered/ names members by number, for plans (see appendPath). It is in no
	// listing, so that nothing that walks the tree sees a member twice.
	byShard := t.own[Root].children[ByShard]
	name := ".numbered"
	for t.own[byShard].child(name) != 0 {
		name = "." + name
	}
	t.numberedDir = t.add(&ownNode{})
	t.linkUnlisted(byShard, name, t.numberedDir)
}

// lookupInEpochs is Lookup in epochs/ or a directory below it.
func (t *Tree) lookupInEpochs(dir index.Node, name string) (Attr, error) {
	n, ok := t.planNodes.hold(entry{dir, name}, nil)
	if ok {
		return t.statPlanNode(n)
	}
	node := &planNode{}
	if dir < firstPlanNode {
		node.Set = t.planDirs[dir]
	} else {
		parent, err := t.planNodes.get(dir)
		if err != nil {
			return Attr{}, err
		}
		node.Set = parent.Set
		node.Depth = parent.Depth
		node.Seed = parent.Seed
		node.Epoch = parent.Epoch
	}
	number, notNumber := strconv.ParseUint(name, 10, 64)
	node.Depth++
	switch {
	case len(name) > maxPlanName:
		return Attr{}, nil
	case node.Depth == planDepth:
		_, err := t.planOf(node, name)
		if errors.Is(err, epochs.ErrNoPlan) {
			return Attr{}, nil
		}
		if err != nil {
			return Attr{}, err
		}
	case notNumber != nil:
		return Attr{}, nil
	case node.Depth == 1:
		node.Seed = number
	default:
		node.Epoch = number
	}
	n, _ = t.planNodes.hold(entry{dir, name}, node)
	return t.statPlanNode(n)
}

func (t *Tree) planOf(node *planNode, name string) (*epochs.File, error) {
	file := node.file.Load()
	if file != nil {
		return file, nil
	}
	file, err := t.cfg.Epochs.Open(node.Set, node.Seed, node.Epoch, strings.Clone(name), t.appendPath) // the caller may reuse its bytes
	if err == nil {
		node.file.Store(file)
	}
	return file, err
}

// plan returns the plan at a node below epochs/, or nil if that is a directory.
func (t *Tree) plan(n index.Node) (*epochs.File, error) {
	node, err := t.planNodes.get(n)
	if err != nil || node.Depth < planDepth {
		return nil, err
	}
	return t.planOf(node, node.entry().name)
}

func (t *Tree) statPlanNode(n index.Node) (Attr, error) {
	file, err := t.plan(n)
	a := Attr{Attr: index.Attr{Node: n, Mode: fs.ModeDir | 0o555, ModTime: t.modTime}, Links: 1}
	if err == nil && file != nil {
		a.Mode = 0o444
		a.Size = file.Size()
	}
	return a, err
}

// maxPlanPath leaves room for the mount point within what open takes.
const maxPlanPath = 3072

// appendPath appends the path of a sample's main member. If that would not fit on one line of
// a plan, it appends one such as by-shard/.numbered/3-17.jpg, for member 17 of shard 3.
func (t *Tree) appendPath(out []byte, s *index.Sample) []byte {
	out = append(out, ByShard+"/"...)
	start := len(out)
	out = append(out, t.cfg.Shards[s.Shard].Stem...)
	out = append(out, '/')
	out = append(out, s.Path...)
	if len(out)-start <= maxPlanPath && isOneField(out[start:]) {
		return out
	}
	extension := string(s.Path[strings.LastIndexByte(string(s.Path), '.'):])
	if len(extension) > 32 || !isOneField([]byte(extension)) {
		extension = ""
	}
	return fmt.Appendf(out[:start], "%s/%d-%d%s", t.above[t.numberedDir].name, s.Shard, s.Main.Ordinal(), extension)
}

// isOneField reports whether text comes unchanged through Python's splitlines, split("\t") and strip.
func isOneField(text []byte) bool {
	plain := text[len(text)-1] != ' '
	for _, c := range text {
		plain = plain && ' ' <= c && c < 0x7f
	}
	if plain {
		return true
	}
	last, _ := utf8.DecodeLastRune(text)
	breaksLine := func(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }
	return !unicode.IsSpace(last) && !strings.ContainsFunc(string(text), breaksLine)
}

func (t *Tree) lookupNumbered(name string) (Attr, error) {
	numbers, _, _ := strings.Cut(name, ".")
	first, second, _ := strings.Cut(numbers, "-")
	shard, shardErr := strconv.ParseUint(first, 10, 31)
	ordinal, ordinalErr := strconv.ParseUint(second, 10, 31)
	n, ok := t.cfg.Index.Member(int(shard), int64(ordinal))
	if ok && shardErr == nil && ordinalErr == nil {
		return t.Stat(n)
	}
	return Attr{}, nil
}
