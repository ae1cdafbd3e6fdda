package blockstore

import (
	"context"
	"errors"
	"io"
	"time"

	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// A Request describes a read. The public cache.Request explains the fields that both have.
type Request struct {
	extent.Extent
	Member, Sample extent.Extent

	Checked, Again, Optional bool

	Waiter  Waiter
	Resumes *Deferred

	Advice policy.Advice
}

// A read is a request that is being served.
type read struct {
	Request
	store *Store
	ctx   context.Context // the caller's
	trace meter.ReadTrace
	wait  *wait // nil until the read needs its source
}

// Read fills p, which is as long as the request. ctx ends a wait for a remote source.
func (s *Store) Read(ctx context.Context, request Request, p []byte) (err error) {
	r := read{Request: request, store: s, ctx: ctx, trace: s.meter.Trace(meter.Memory)}
	defer func() { r.end(err) }()
	if r.Again {
		r.trace.Wait(meter.Source)
		s.memory.Forget(r.Member)
		s.memory.Forget(r.Sample)
		s.forgetBlocks(r.Extent) // a block that is being written to disk stays, until its next read fails too
		return r.readUncached(p, r.Off, nil)
	}
	return r.gather(p)
}

func (r *read) end(err error) {
	if _, isDeferred := errors.AsType[*Deferred](err); isDeferred {
		r.trace.Cancel()
	} else {
		r.trace.End()
	}
	if r.wait != nil {
		r.wait.end(err)
	}
}

// gather takes each part of the read from memory, from disk or from a fetch.
func (r *read) gather(p []byte) error {
	off := r.Off
	retriedDiskAt := int64(-1)
	for len(p) > 0 {
		rest := extent.Extent{Source: r.Source, Off: off, Size: int64(len(p))}
		n, pending := r.readCached(p, rest)
		if n == 0 {
			entry, err := r.awaitFetch(pending, rest)
			if err != nil {
				return err
			}
			if entry == nil {
				return r.readUncached(p, off, nil)
			}
			data, err := entry.Result()
			switch {
			case errors.Is(err, errOnDisk) && off != retriedDiskAt:
				retriedDiskAt = off
				continue
			case errors.Is(err, errOnDisk):
				return r.readUncached(p, off, nil) // the disk does not give back what it takes
			case err != nil:
				return r.readUncached(p, off, err)
			}
			n = copy(p, data[off-entry.Off:])
		}
		p = p[n:]
		off += int64(n)
	}
	return nil
}

// readCached fills as much of the start of p as one tier has now. If that is nothing, it
// returns the entry that is being fetched for the rest of the read, if there is one.
func (r *read) readCached(p []byte, rest extent.Extent) (n int, pending *memory.Entry) {
	s := r.store
	pending = s.memory.Find(s.space.Block(rest.Source, rest.Off), memory.Reader)
	n = copyFrom(pending, p, rest.Off)
	if n > 0 {
		return n, nil
	}
	if pending == nil && s.disk != nil {
		n = r.readDisk(p, rest)
		if n > 0 {
			return n, nil
		}
	}
	for _, whole := range [...]extent.Extent{r.Member, r.Sample} {
		if !whole.Contains(rest) {
			continue
		}
		buffer := s.memory.Find(whole, memory.Reader)
		n = copyFrom(buffer, p, rest.Off)
		if n > 0 {
			return n, nil
		}
		if pending == nil {
			pending = buffer
		}
	}
	return 0, pending
}

// copyFrom copies nothing from an entry that is nil, or has no bytes now.
func copyFrom(e *memory.Entry, p []byte, off int64) int {
	if e == nil || !e.IsDone() {
		return 0
	}
	data, err := e.Result()
	if err != nil {
		return 0
	}
	return copy(p, data[off-e.Off:])
}

func (r *read) readDisk(p []byte, rest extent.Extent) (n int) {
	s := r.store
	s.pages.BeforeRead(rest, r.Advice, &r.trace)
	if r.Checked {
		n = s.disk.ReadUnchecked(rest.Source, p, rest.Off)
	} else {
		n = s.disk.Read(rest.Source, p, rest.Off)
	}
	if n > 0 {
		r.trace.Reach(meter.Disk)
	}
	return n
}

// awaitFetch waits for the entry that the rest of the read starts in. If none is pending, it
// starts a fetch.
//
// It returns no entry if the caller is to read the rest uncached. That is so after a timeout, in an
// outage, if the file has changed, if memory is full, and if nothing more than the rest is wanted.
func (r *read) awaitFetch(pending *memory.Entry, rest extent.Extent) (*memory.Entry, error) {
	if pending != nil && pending.IsDone() {
		return pending, nil
	}
	r.trace.Wait(meter.Source)
	w, err := r.beginWait()
	if err != nil {
		return nil, err
	}
	if w.followsTimeout {
		return nil, nil
	}
	// In an outage each new entry would evict a cached one, and its fetch would outlast the read.
	if pending == nil && w.file.Outage() == nil {
		pending = r.store.fetchOnDemand(&r.Request, rest, w.fetchTimeout())
	}
	if pending == nil {
		return nil, nil
	}
	return pending, w.await(pending)
}

func (r *read) beginWait() (*wait, error) {
	if r.wait != nil {
		return r.wait, nil
	}
	r.wait = &wait{store: r.store, request: r.Request, file: r.store.sources[r.Source].file}
	return r.wait, r.wait.begin(r.ctx)
}

// readUncached goes to the source for what no entry could give, and caches nothing.
//
// fetchErr is the error of the fetch that the read waited for, if any. That may have been
// the prefetcher's, and have begun long before the read did, so the read tries for itself.
func (r *read) readUncached(p []byte, off int64, fetchErr error) error {
	w, err := r.beginWait()
	if err != nil {
		return err
	}
	src := &r.store.sources[r.Source]
	if src.decoded == nil && src.file.Local != nil {
		return src.file.Local.Read(p, off, r.Checked)
	}
	if src.decoded != nil && errors.Is(fetchErr, codec.ErrMismatch) && src.decoded.distrustCachedStream() {
		fetchErr = nil
	}
	takesAnyVersion := r.Checked && src.decoded == nil
	if takesAnyVersion && errors.Is(fetchErr, source.ErrChanged) {
		fetchErr = nil
	}
	timeout := w.left()
	if r.Optional && timeout <= 0 {
		return errSlow
	}
	if fetchErr != nil && !isWorthOwnAttempt(fetchErr, timeout) {
		return fetchErr
	}
	ctx := w.ctx
	if w.followsTimeout {
		ctx = source.WithoutRetries(ctx)
	}
	if !r.Optional {
		timeout = max(timeout, graceTime(r.store.timeout))
	}
	err = src.readFull(ctx, p, off, timeout)
	switch {
	case err == nil:
		src.changed.Store(false) // a server may have sent another file by mistake
	case takesAnyVersion && errors.Is(err, source.ErrChanged):
		err = src.readFull(source.WithAnyVersion(ctx), p, off, timeout)
		if err == nil {
			r.store.warnOfVersions(src.file.Name)
		}
	}
	if err != nil && ctx.Err() != nil {
		return w.interrupted(nil)
	}
	return err
}

func (s *Store) warnOfVersions(name string) {
	s.versionsWarning.Do(func() {
		s.log.Warn("shard " + name + " comes with another ETag or date than it was opened with, as from replicas that disagree; " +
			"such bytes are checked against the index and are not cached, which is slow")
	})
}

// isWorthOwnAttempt reports whether a read that has some time left may succeed where a fetch has failed.
func isWorthOwnAttempt(fetchErr error, left time.Duration) bool {
	return errors.Is(fetchErr, errYielded) || errors.Is(fetchErr, source.ErrOutage) && left > 0
}

// readFull fills p with one request.
func (src *sourceState) readFull(ctx context.Context, p []byte, off int64, timeout time.Duration) error {
	body := src.Range(ctx, off, off+int64(len(p)), timeout)
	defer body.Close()
	_, err := io.ReadFull(body, p)
	return err
}

// ReadCached fills as much of the start of p as one block in memory, or one segment on disk,
// has now. It fetches nothing and waits for nothing.
func (s *Store) ReadCached(source int, p []byte, off int64) int {
	block := s.space.Block(source, off)
	if data := s.memory.Peek(block); data != nil {
		return copy(p, data[off-block.Off:])
	}
	if s.disk == nil {
		return 0
	}
	return s.disk.Read(source, p, off)
}

// forgetBlocks drops the blocks that overlap x from both tiers.
func (s *Store) forgetBlocks(x extent.Extent) {
	for part := range x.Split(blockSize) {
		block := s.space.Block(part.Source, part.Off)
		s.memory.Forget(block)
		if s.disk != nil {
			s.disk.Forget(block.Source, block.Off, block.Size)
		}
	}
}
