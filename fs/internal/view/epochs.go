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

	"shardfs/fs/internal/epochs"
	"shardfs/index"
)

//go:embed epochs.txt
var epochsREADME []byte

// IsData reports whether a node is a member or a shard, if it is a file.
func IsData(n index.Node) bool { return index.MinNode <= n && n < firstMade }

func (t *Tree) addEpochs() {
	t.epochsDir = t.add(&ownNode{})
	t.link(Root, "epochs", t.epochsDir)
	t.link(t.epochsDir, "README", t.add(&ownNode{content: func() ([]byte, error) { return epochsREADME, nil }}))

	// This one is in no listing, so that nothing that walks the tree sees a member twice.
	byShard := t.own[t.own[Root].children[ByShard]]
	name := ".numbered"
	for byShard.children[name] != 0 {
		name = "." + name
	}
	t.numberedDir = t.add(&ownNode{})
	byShard.children[name], t.above[t.numberedDir] = t.numberedDir, entry{t.own[Root].children[ByShard], name}
	t.made.open(t.cfg.Kept)
}

// lookupMade is Lookup in epochs/ or a directory below it.
func (t *Tree) lookupMade(dir index.Node, name string) (Attr, error) {
	if n, ok := t.made.hold(entry{dir, name}, nil); ok {
		return t.statMade(n)
	}
	made := &madeNode{}
	if dir != t.epochsDir {
		parent, err := t.made.get(dir)
		if err != nil {
			return Attr{}, err
		}
		made.Depth, made.Seed, made.Epoch = parent.Depth, parent.Seed, parent.Epoch
	}
	number, isNumber := epochs.Number(name)
	switch made.Depth++; {
	case len(name) > maxMadeName:
		return Attr{}, nil
	case made.Depth == planDepth:
		if _, err := t.planOf(made, name); errors.Is(err, epochs.ErrNoPlan) {
			return Attr{}, nil
		} else if err != nil {
			return Attr{}, err
		}
	case !isNumber:
		return Attr{}, nil
	case made.Depth == 1:
		made.Seed = number
	default:
		made.Epoch = number
	}
	n, _ := t.made.hold(entry{dir, name}, made)
	return t.statMade(n)
}

func (t *Tree) planOf(made *madeNode, name string) (*epochs.File, error) {
	if file := made.file.Load(); file != nil {
		return file, nil
	}
	file, err := t.cfg.Epochs.Open(made.Seed, made.Epoch, strings.Clone(name), t.appendPath) // the caller may reuse its bytes
	if err == nil {
		made.file.Store(file)
	}
	return file, err
}

// plan returns nil for a directory.
func (t *Tree) plan(n index.Node) (*epochs.File, error) {
	made, err := t.made.get(n)
	if err != nil || made.Depth < planDepth {
		return nil, err
	}
	return t.planOf(made, made.entry().name)
}

func (t *Tree) statMade(n index.Node) (Attr, error) {
	file, err := t.plan(n)
	a := Attr{Attr: index.Attr{Node: n, Mode: fs.ModeDir | 0o555, ModTime: t.modTime}, Links: 1}
	if err == nil && file != nil {
		a.Mode, a.Size = 0o444, file.Size()
	}
	return a, err
}

// maxPlanPath leaves room for the mount point within what open takes.
const maxPlanPath = 3072

// appendPath gives a member that cannot stand on a line of text a name that can.
func (t *Tree) appendPath(out []byte, s *index.Sample) []byte {
	out = append(out, ByShard+"/"...)
	start := len(out)
	out = append(append(append(out, t.cfg.Shards[s.Shard].Stem...), '/'), s.Path...)
	if len(out)-start <= maxPlanPath && isOneField(out[start:]) {
		return out
	}
	extension := string(s.Path[strings.LastIndexByte(string(s.Path), '.'):])
	if len(extension) > 32 || !isOneField([]byte(extension)) {
		extension = ""
	}
	return fmt.Appendf(out[:start], "%s/%d-%d%s", t.above[t.numberedDir].name, s.Shard, s.Main.Ordinal(), extension)
}

// isOneField reports whether text outlasts Python's splitlines, split("\t") and strip.
func isOneField(text []byte) bool {
	plain := text[len(text)-1] != ' '
	for _, c := range text {
		plain = plain && c-' ' < 0x7f-' '
	}
	if plain {
		return true
	}
	last, _ := utf8.DecodeLastRune(text)
	return !unicode.IsSpace(last) && !strings.ContainsFunc(string(text), func(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' })
}

func (t *Tree) lookupNumbered(name string) (Attr, error) {
	numbers, _, _ := strings.Cut(name, ".")
	first, second, _ := strings.Cut(numbers, "-")
	shard, shardErr := strconv.ParseUint(first, 10, 31)
	ordinal, ordinalErr := strconv.ParseUint(second, 10, 31)
	if n, ok := t.cfg.Index.Member(int(shard), int64(ordinal)); ok && shardErr == nil && ordinalErr == nil {
		return t.Stat(n)
	}
	return Attr{}, nil
}
