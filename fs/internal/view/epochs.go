package view

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/epochs"
	"shardfs/index"
)

//go:embed epochs.txt
var epochsREADME []byte

// A madeNode is what a lookup below epochs/ has made: a seed's directory, an
// epoch's, or a plan. There is no end of those, so it lasts only until it is forgotten.
type madeNode struct {
	entry
	numbers []uint64 // the seed, and the epoch
	file    *epochs.File
	lookups uint64
}

type madeNodes struct {
	mu    sync.Mutex
	nodes map[index.Node]*madeNode
}

// firstMade is above the nodes of the index. A made node's number is a hash of
// its path, so that it is the same on every mount.
const firstMade index.Node = 1 << 60

// IsData reports whether a node is a member or a shard, if it is a file.
func IsData(n index.Node) bool { return index.MinNode <= n && n < firstMade }

var errForgotten = errors.New("a plan was used after it was forgotten")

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
	t.made.nodes = map[index.Node]*madeNode{}
}

func (m *madeNodes) get(n index.Node) (*madeNode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.nodes[n] == nil {
		return nil, errForgotten
	}
	return m.nodes[n], nil
}

// hold counts a lookup of a name. If that has no node yet it adds made, unless that is nil.
func (m *madeNodes) hold(at entry, made *madeNode) (index.Node, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := firstMade | index.Node(xxh3.HashStringSeed(at.name, uint64(at.dir)))%firstMade
	for m.nodes[n] != nil && m.nodes[n].entry != at {
		n = firstMade | (n+1)%firstMade
	}
	if m.nodes[n] == nil {
		if made == nil {
			return 0, false
		}
		made.entry, m.nodes[n] = at, made
	}
	m.nodes[n].lookups++
	return n, true
}

// Forget undoes some lookups of a node.
func (t *Tree) Forget(n index.Node, lookups uint64) {
	if n < firstMade {
		return
	}
	t.made.mu.Lock()
	defer t.made.mu.Unlock()
	if made := t.made.nodes[n]; made != nil {
		if made.lookups -= min(lookups, made.lookups); made.lookups == 0 {
			delete(t.made.nodes, n)
		}
	}
}

// lookupMade is Lookup in epochs/ or a directory below it.
func (t *Tree) lookupMade(dir index.Node, name string) (Attr, error) {
	if n, ok := t.made.hold(entry{dir, name}, nil); ok {
		return t.statMade(n)
	}
	made, name := &madeNode{}, strings.Clone(name) // the caller may reuse its bytes
	if dir != t.epochsDir {
		parent, err := t.made.get(dir)
		if err != nil {
			return Attr{}, err
		}
		made.numbers = parent.numbers
	}
	if len(made.numbers) == 2 {
		var err error
		if made.file, err = t.cfg.Epochs.Open(made.numbers[0], made.numbers[1], name, t.appendPath); errors.Is(err, epochs.ErrNoPlan) {
			return Attr{}, nil
		} else if err != nil {
			return Attr{}, err
		}
	} else if number, ok := epochs.Number(name); ok {
		made.numbers = append(made.numbers[:len(made.numbers):len(made.numbers)], number)
	} else {
		return Attr{}, nil
	}
	n, _ := t.made.hold(entry{dir, name}, made)
	return t.statMade(n)
}

func (t *Tree) statMade(n index.Node) (Attr, error) {
	made, err := t.made.get(n)
	a := Attr{Attr: index.Attr{Node: n, Mode: fs.ModeDir | 0o555, ModTime: t.modTime}, Links: 1}
	if err == nil && made.file != nil {
		a.Mode, a.Size = 0o444, made.file.Size()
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
