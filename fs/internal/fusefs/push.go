package fusefs

import (
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A reader that asks whether a file is a terminal is about to read it: that is
// what Python's open does, up to 3.13. The question reaches the daemon anyway,
// so the file's data is pushed into the kernel's cache before the answer, and the
// read that follows needs no round trip of its own.
//
// A push waits, and cannot be killed, while another reader's request for the same
// page is unanswered. If the daemon is killed in that instant, its last thread
// keeps the connection open until someone cuts it, as shardfs unmount does.

// isTerminalCheck reports whether an ioctl is the one that isatty sends: TCGETS, but
// TCGETS2 from glibc 2.42, and TIOCGWINSZ in musl.
func isTerminalCheck(command uint32) bool {
	return command == unix.TCGETS || command == tcgets2 || command == unix.TIOCGWINSZ
}

// tcgets2 is _IOR('T', 0x2A, struct termios2). PowerPC has none, so unix.TCGETS2 is not portable.
const tcgets2 = 2<<30 | 44<<16 | 'T'<<8 | 0x2A

// maxPushes is well below the requests that are served at once. A push may wait
// for a read of the same file, so there must always be room to answer one. Readers
// that wait for a push count as pushes.
const maxPushes = maxWorkers / 4

// given records the members whose data the kernel has had since it last forgot
// them. It is a hint: if the kernel has evicted the data, it asks again.
type given struct {
	mu      sync.Mutex
	bits    map[index.Node]uint64 // 64 neighbours to a word
	pushing []index.Node
	waiting int // for one of those
	pushed  sync.Cond
}

func newGiven() *given {
	g := &given{bits: map[index.Node]uint64{}}
	g.pushed.L = &g.mu
	return g
}

func (g *given) add(n index.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bits[n/64] |= 1 << (n % 64)
}

func (g *given) forget(n index.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if word := g.bits[n/64] &^ (1 << (n % 64)); word != 0 {
		g.bits[n/64] = word
	} else {
		delete(g.bits, n/64)
	}
}

// begin reports whether the caller is to push n. If a push of it is under way,
// it waits for that, so that this reader's read does not cross it.
func (g *given) begin(n index.Node) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for slices.Contains(g.pushing, n) {
		if g.isFull() {
			return false
		}
		g.waiting++
		g.pushed.Wait()
		g.waiting--
	}
	if g.bits[n/64]&(1<<(n%64)) != 0 || g.isFull() {
		return false
	}
	g.bits[n/64] |= 1 << (n % 64)
	g.pushing = append(g.pushing, n)
	return true
}

func (g *given) isFull() bool { return len(g.pushing)+g.waiting >= maxPushes }

func (g *given) end(n index.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pushing = slices.DeleteFunc(g.pushing, func(other index.Node) bool { return other == n })
	g.pushed.Broadcast()
}

// push gives the kernel the start of a member. Any failure is left for the read
// to meet and report, and so is an outage: the reader cannot be killed meanwhile.
func (w *worker) push(node index.Node) {
	a := w.adapter
	if a.Baseline || !view.IsData(node) || !a.given.begin(node) {
		return
	}
	defer a.given.end(node)
	if n, err := a.Tree.TryRead(node, w.pushBuffer(), 0); err == nil {
		w.store(node, n)
		w.gaveData = true
	}
}

func (w *worker) pushBuffer() []byte { return w.out[outHeaderSize+storeSize:][:MaxRead] }

// store sends the first n bytes of a member, which are in the push buffer.
func (w *worker) store(node index.Node, n int) {
	*at[fuse.NotifyStoreOut](w.out[outHeaderSize:]) = fuse.NotifyStoreOut{Nodeid: uint64(node), Size: uint32(n)}
	if w.send(0, notifyStore, storeSize+n) == nil {
		w.adapter.served(stretch{node, 0, int64(n)})
	}
}
