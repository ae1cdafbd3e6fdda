package cache

import (
	"context"
	"errors"
	"fmt"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/prefetch"
)

// A Request says where a read is.
type Request struct {
	Shard  int
	Offset int64

	// Member is the file that is being read, which tells one large file from a
	// run of small ones. Sample, if known, is all that may be read along with it.
	Member, Sample Span

	// Checked says that the caller has checksums for these bytes, so the cache need not vouch for
	// them. It then reads a file even if that has changed, and skips the disk tier's checksums.
	Checked bool

	// Again says that the bytes were wrong the last time, so that none may come
	// from a cache.
	Again bool

	// Optional says that the caller would rather fail than wait out a fault.
	Optional bool

	// Stored asks for the shard's own bytes, as a streaming loader does, and not
	// for its content. Such reads are read ahead of, but never start a fill.
	Stored bool

	// Waiter, if set, decides whether the read may wait for a remote source. The read
	// returns a *Deferred if it may not, and also in an outage.
	Waiter Waiter

	// Resumes is what the previous attempt at this read returned, if that was deferred.
	Resumes *Deferred
}

type (
	// A Waiter is the caller of a read that may have to wait for a remote source. Its method
	// MayWait() bool reports whether it can wait now, and is never called for cached bytes.
	Waiter = blockstore.Waiter

	// Deferred is the error of a read that has stopped waiting for a remote source, so that its
	// caller can release the buffer. The caller calls its method Wait(ctx), and then reads
	// again with Request.Resumes set.
	Deferred = blockstore.Deferred
)

// Read fills p, or fails. ctx ends a wait for a remote source.
func (r *Reader) Read(ctx context.Context, request Request, p []byte) error {
	s := &r.table.shards[request.Shard]
	whole, locate := s.content, (*shard).locate
	if request.Stored {
		whole, locate = s.stored, (*shard).locateStored
	}
	wanted := Span{request.Offset, request.Offset + int64(len(p))}
	end := max(wanted.End, request.Member.End, request.Sample.End)
	if wanted.Start < 0 || end > whole.Size {
		return fmt.Errorf("bytes %d to %d lie outside the shard", wanted.Start, end)
	}
	if s.stored.Size == 0 { // as it is in a file that is missing
		if err := r.files.checkOpened(s.stored.Source); err != nil {
			return err
		}
	}

	read := blockstore.Request{
		Extent: locate(s, wanted), Member: locate(s, request.Member), Sample: locate(s, request.Sample),
		Checked: request.Checked, Again: request.Again, Optional: request.Optional,
		Waiter: request.Waiter, Resumes: request.Resumes,
	}
	if read.Member.Source != read.Source { // only one of them lies in a used span
		read.Member = read.Extent
	}
	if request.Resumes != nil {
		blockstore.Restore(&read) // the prefetcher has seen this read already
	} else {
		r.observe(&read, request.Stored)
		if read.Advice.Browsing {
			defer r.prefetch.EndBrowsingRead()
		}
	}
	return r.path.Read(ctx, read, p)
}

// observe shows a read to the prefetcher, and adds its advice.
func (r *Reader) observe(read *blockstore.Request, stored bool) {
	var scheduled extent.Extent
	read.Advice, scheduled = r.prefetch.Observe(prefetch.Read{Extent: read.Extent, MemberEnd: read.Member.End(), Stored: stored})
	if scheduled.Size > 0 && scheduled.Contains(read.Extent) {
		read.Sample = scheduled // it may be only some members of the sample
	}
}

var errNotCached = errors.New("the bytes are not cached")

// ReadCached fills p from the tiers, or fails. It fetches nothing and waits for nothing, and
// the prefetcher does not see it.
func (r *Reader) ReadCached(shard int, p []byte, off int64) error {
	s := &r.table.shards[shard]
	span := Span{off, off + int64(len(p))}
	wanted := s.locate(span)
	if r.pathName == Direct || !s.content.Contains(span.in(s.content)) {
		return errNotCached
	}
	for done := 0; done < len(p); {
		n := r.path.ReadCached(wanted.Source, p[done:], wanted.Off+int64(done))
		if n == 0 {
			return errNotCached
		}
		done += n
	}
	return nil
}
