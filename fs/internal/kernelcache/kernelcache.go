// Package kernelcache decides what the kernel should cache of a mount, so that readers make
// fewer round trips to the daemon. It owns three policies:
//
//   - priming hands the kernel a directory's entries before they are looked up (primer.go);
//   - pushing hands it a member's data before that is read (pusher.go);
//   - evicting takes data back behind a long sequential read (evict.go).
//
// It speaks no protocol. A front end tells it of requests, and carries out its decisions through
// Invalidator, Lister and Sender. They are all hints: the kernel asks for whatever it lacks.
package kernelcache

import (
	"context"
	"iter"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A Range is some bytes of a file.
type Range struct {
	Node      index.Node
	Off, Size int64
}

// An Invalidator removes a range from the kernel's cache. A Size of 0 stands for all of a
// file's data, or for a directory's listing.
type Invalidator interface{ Invalidate(Range) }

// A Lister reads one part of a directory through the mount. The path starts at the mount point.
type Lister interface {
	List(path string, offset uint64)
}

// A Sender puts members into the kernel's cache, one at a time.
type Sender interface {
	// Knows reports whether the kernel has the member's inode, without which it takes no data.
	Knows(member index.Node) bool

	// Send sends the first size bytes of Buffer as the start of a member.
	Buffer() []byte
	Send(member index.Node, size int)
}

// A Reader is the part of view.Reader that pushing uses.
type Reader interface {
	TryRead(ctx context.Context, n index.Node, p []byte, off int64) (int, error)
	ReadCached(n index.Node, p []byte, off int64) (int, error)
}

// A Tree is the part of view.Tree that the policies use.
type Tree interface {
	Stat(index.Node) (view.Attr, error)
	List(dir index.Node, cursor uint64, yield func(name string, a view.Attr, cursor uint64) bool) error
	Path(dir index.Node) (string, error)
	Members() iter.Seq[index.Node]
}

// A Pattern says how the shards are being read, as cache.Reader does.
type Pattern interface {
	// Streaming reports whether reads are sequential, over more data than the kernel can cache.
	Streaming() bool

	// Filling reports whether a shuffle's shards are being fetched, and the kernel has room for their members.
	Filling() bool
}

// Config is what the policies need.
type Config struct {
	Tree    Tree
	Pattern Pattern
	Kernel  Invalidator

	// Prime turns priming on. The kernel should have room for it: see HasRoomForEntries.
	Prime bool

	// MaxPushes bounds the callers that are in Push at once. A push may wait for a read
	// of the same file, so the front end must always have workers left to answer one.
	MaxPushes int
}

// HasRoomForEntries reports whether an entry for every file would fit in a sixteenth of the available memory.
func HasRoomForEntries(files, availableMemory int64) bool {
	const entrySize = 1 << 10 // about what the kernel takes for a name and its inode
	return files*entrySize <= availableMemory/16
}

// Policies is the state of the three policies for one mount. It is safe for concurrent use.
// The calls that a read makes (Reading, Served, Push, Evict) take no mount-wide lock.
type Policies struct {
	cfg     Config
	primer  *primer
	pushed  *pushedSet
	filling chan struct{} // wakes PushDuringFills
	evicts  *evictQueue
}

// New starts nothing. The front end runs Prime and PushDuringFills on goroutines of its own.
func New(cfg Config) *Policies {
	return &Policies{
		cfg:     cfg,
		primer:  newPrimer(),
		pushed:  newPushedSet(cfg.MaxPushes),
		filling: make(chan struct{}, 1),
		evicts:  newEvictQueue(),
	}
}

// Reading is called before a member is read for the kernel. A push of that member would
// have to wait for the read, so from now on there is none.
func (p *Policies) Reading(member index.Node) { p.pushed.add(member) }

// Served is called when the kernel has been given a member's data, by a read or by a push.
func (p *Policies) Served(r Range) {
	if r.Size > 0 && p.cfg.Pattern.Streaming() {
		p.evicts.add(r)
	}
	if p.cfg.Pattern.Filling() {
		select {
		case p.filling <- struct{}{}: // takes no lock while the channel is full
		default:
		}
	}
}

// Forgotten is called when the kernel has dropped a node, and so its data.
func (p *Policies) Forgotten(n index.Node) { p.pushed.remove(n) }
