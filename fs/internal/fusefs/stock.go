package fusefs

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/index"
)

// While the shards of a shuffle are being fetched, its readers wait and the cores
// are idle. Once they are in, every file is wanted at once. So a stocker follows
// the fetch and pushes each member to the kernel, while that costs nothing.
type stocker struct {
	*worker
	stop <-chan struct{}

	// patience is how much longer it will wait for the kernel to learn of files.
	// What it has not learnt of by then is in directories that nobody reads.
	patience time.Duration
}

const (
	stockPause    = 20 * time.Millisecond
	stockPatience = 5 * time.Second

	// A member of less than minStocked would waste most of its page.
	minStocked = 4 << 10
)

// stock goes through the members once, and ends early if the connection does.
func (s *server) stock() {
	w, err := newWorker(s)
	if err != nil {
		return // readers then ask for each file themselves
	}
	defer w.close()
	st := stocker{worker: w, stop: s.crew.dismissed, patience: stockPatience}
	for node := range s.adapter.Tree.Members() {
		for st.awaitFilling() && !st.try(node) {
			select {
			case <-time.After(stockPause):
			case <-st.stop:
			}
		}
		if st.stopped() {
			return
		}
	}
}

func (st *stocker) stopped() bool {
	select {
	case <-st.stop:
		return true
	default:
		return false
	}
}

func (st *stocker) awaitFilling() bool {
	for !st.adapter.Filling() && !st.stopped() {
		select {
		case <-st.adapter.filling:
		case <-st.stop:
		}
	}
	return !st.stopped()
}

// try reports false if the member is worth another try.
func (st *stocker) try(node index.Node) bool {
	a := st.adapter
	if attr, err := a.Tree.Stat(node); err != nil || !attr.Mode.IsRegular() || attr.Size < minStocked {
		return true
	}
	// An empty push asks whether the kernel knows the inode.
	*at[fuse.NotifyStoreOut](st.out[outHeaderSize:]) = fuse.NotifyStoreOut{Nodeid: uint64(node)}
	if st.send(0, notifyStore, storeSize) != nil {
		st.patience -= stockPause
		return st.patience < 0
	}
	n, err := a.Tree.ReadCached(node, st.pushBuffer(), 0)
	if err == nil && a.given.begin(node) {
		defer a.given.end(node)
		st.store(node, n)
	}
	return err == nil
}
