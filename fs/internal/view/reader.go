package view

import (
	"context"

	"shardfs/cache"
	"shardfs/index"
)

// A Cache is the part of cache.Reader that a tree uses.
type Cache interface {
	Read(ctx context.Context, request cache.Request, p []byte) error
	ReadCached(shard int, p []byte, off int64) error
}

// A Reader reads the files of a tree, other than the live one. It serves one read at a time,
// so each worker of a front end has its own. It allocates nothing for a read of a member.
type Reader struct {
	// Thread is the one that the next reads are for, or 0 if that is not known.
	Thread int

	tree   *Tree
	waiter cache.Waiter

	// The index calls these for a member's bytes. They are made once, since a closure allocates.
	readThrough, readCachedOnly index.ReadFunc

	// These belong to the read that is under way.
	ctx     context.Context
	request cache.Request
}

// NewReader returns a reader. waiter is as cache.Request.Waiter, and may be nil.
func (t *Tree) NewReader(waiter cache.Waiter) *Reader {
	r := &Reader{tree: t, waiter: waiter}
	r.readThrough = r.readExtent
	r.readCachedOnly = func(e index.Extent, p []byte, off int64) error { return t.cfg.Cache.ReadCached(e.Shard, p, off) }
	return r
}

// Read fills p, unless the file ends first. It waits out faults of the storage until ctx ends.
// With a waiter it may return a *cache.Deferred instead, which the next attempt gives as resumes.
func (r *Reader) Read(ctx context.Context, n index.Node, p []byte, off int64, resumes *cache.Deferred) (int, error) {
	if resumes == nil {
		r.noteRead(n, off)
	}
	r.ctx = ctx
	r.request = cache.Request{Waiter: r.waiter, Resumes: resumes}
	return r.tree.read(n, p, off, r.readThrough)
}

// TryRead is Read for bytes that nobody has asked for yet. It fails rather than wait out a fault.
func (r *Reader) TryRead(ctx context.Context, n index.Node, p []byte, off int64) (int, error) {
	r.noteRead(n, off)
	r.ctx = ctx
	r.request = cache.Request{Optional: true}
	return r.tree.read(n, p, off, r.readThrough)
}

// ReadCached is Read for bytes that are in the daemon's caches. It fails rather than fetch any.
func (r *Reader) ReadCached(n index.Node, p []byte, off int64) (int, error) {
	return r.tree.read(n, p, off, r.readCachedOnly)
}

func (r *Reader) readExtent(e index.Extent, p []byte, off int64) error {
	request := r.request
	request.Shard = e.Shard
	request.Offset = off
	request.Member = cache.Span{Start: e.Start, End: e.End}
	request.Sample = cache.Span{Start: e.SampleStart, End: e.SampleEnd}
	request.Checked = e.Checked
	request.Again = e.Again
	request.Stored = e.Stored
	return r.tree.cfg.Cache.Read(r.ctx, request, p)
}

func (r *Reader) noteRead(n index.Node, off int64) {
	onRead := r.tree.cfg.OnRead
	if off == 0 && onRead != nil && IsData(n) {
		onRead(r.Thread, n)
	}
}

func (t *Tree) read(n index.Node, p []byte, off int64, read index.ReadFunc) (int, error) {
	if n >= firstPlanNode {
		file, err := t.plan(n)
		if err != nil {
			return 0, err
		}
		return file.Read(p, off)
	}
	_, own := t.resolve(n)
	if own == nil {
		return t.members.Read(n, p, off, read)
	}
	content, err := own.content()
	return copy(p, content[min(off, int64(len(content))):]), err
}
