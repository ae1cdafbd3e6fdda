// Package reader reads members' bytes. It works out which ranges of a shard a read needs, checks
// them against the index's checksums, and puts sparse and generated members together. It opens no
// shard and caches no stored bytes: its caller fetches each range.
//
// A read looks things up in the index first and fetches afterwards, so that a repair, which
// runs a lookup again, never repeats a fetch.
package reader

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/repair"
	"shardfs/index/internal/section"
	"shardfs/index/internal/source"
	"shardfs/index/internal/table"
	"shardfs/index/internal/tree"
)

// A ReadFunc fills p from an offset of the shard that holds a member.
type ReadFunc func(member tree.Extent, p []byte, off int64) error

var errMismatch = errors.New("it does not match its checksum in the index: the shard is damaged or has changed; " +
	"if it was changed on purpose, run shardfs index and mount again")

// A Reader is safe for concurrent use.
type Reader struct {
	index  *repair.Index
	shards []source.Shard

	// generated holds a few generated members that are being read in several parts.
	generated [7]atomic.Pointer[generatedMember]
}

// New returns a reader for an index of the given shards.
func New(index *repair.Index, shards []source.Shard) *Reader {
	return &Reader{index: index, shards: shards}
}

// Read implements index.Index.Read.
func (r *Reader) Read(n tree.Node, p []byte, off int64, fetch ReadFunc) (int, error) {
	if n.IsShardFile() {
		return r.readShardFile(n.Shard(), p, off, fetch)
	}
	var (
		size   int64
		flags  section.Flags
		label  tree.Node // the member that n's label was read from, if that must be checked
		extent tree.Extent
	)
	err := r.index.Do(func(t *tree.Tree) {
		_, row := t.Member(n)
		size = row.Size()
		flags = row.Flags()
		info := &t.Shards[n.Shard()]
		if info.HasChecksums && !info.Traits.Records { // a record's CRC covers its label
			label = t.LabelMember(n)
		}
		if label != 0 {
			extent = t.Extent(n, row, r.shards[n.Shard()].Remote)
		}
	})
	if err != nil {
		return 0, err
	}
	p = clip(p, size-off)
	if len(p) == 0 && off > 0 {
		return 0, nil
	}
	// The label is checked before or after the member, as it lies, so that the shard is still read in order.
	if label != 0 && label < n && off == 0 {
		err = r.checkLabel(label, extent, fetch)
	}
	switch {
	case err != nil:
	case flags&section.Sparse != 0:
		err = r.readSparse(n, p, off, fetch)
	case flags&section.Generated != 0:
		err = r.readGenerated(n, p, off, size, fetch)
	default:
		err = r.readData(n, p, off, fetch)
	}
	if err == nil && label > n && off+int64(len(p)) == size {
		err = r.checkLabel(label, extent, fetch)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// clip shortens p to the bytes that are left, which may be a negative number.
func clip(p []byte, left int64) []byte { return p[:max(0, min(int64(len(p)), left))] }

func (r *Reader) readShardFile(i int, p []byte, off int64, fetch ReadFunc) (int, error) {
	shard := &r.shards[i]
	p = clip(p, shard.Size-off)
	if len(p) == 0 {
		return 0, nil
	}
	if err := fetch(tree.Extent{Shard: i, End: shard.Size, Stored: true}, p, off); err != nil {
		return 0, fmt.Errorf("shard %s, byte %d: %w", shard.Location, off, err)
	}
	return len(p), nil
}

// readData fills p from a member's data as it lies in the shard.
func (r *Reader) readData(n tree.Node, p []byte, off int64, fetch ReadFunc) error {
	var (
		extent  tree.Extent
		start   int64 // of p in the shard
		backing [8]section.Checksum
		chunks  = backing[:0]       // that cover p
		others  [2]section.Checksum // ranges elsewhere to check as well; unused ones are empty
	)
	remote := r.shards[n.Shard()].Remote
	end := off + int64(len(p))
	err := r.index.Do(func(t *tree.Tree) {
		s, row := t.Member(n)
		info := &t.Shards[n.Shard()]
		extent = t.Extent(n, row, remote)
		start = row.Offset() + off
		chunks = chunks[:0] // this may be a second run, after a repair
		clear(others[:])
		if !extent.Checked {
			return
		}
		// A record's CRC follows its data, so it waits for the read that reaches the member's end.
		if !info.Traits.Records || end == row.StoredSize() || row.Has(section.Generated) {
			others[0] = row.HeaderChecksum()
		}
		// A remote shard's probes were not compared, and members may have been added in its padding.
		if remote && off == 0 && n.Number() == info.Members-1 && info.IsPlainArchive() {
			others[1] = info.Probes.EndMarker()
		}
		for i := off / section.ChecksumSpan; i <= max(end-1, 0)/section.ChecksumSpan; i++ {
			chunks = append(chunks, s.Chunk(row, i))
		}
	})
	if err != nil {
		return err
	}
	switch {
	case len(chunks) > 0:
		err = fetchChecked(extent, p, start, chunks, fetch)
	case len(p) > 0:
		err = fetch(extent, p, start)
	}
	for i := range others {
		if err == nil && others[i].Size > 0 {
			err = fetchChecked(extent, nil, others[i].Offset, others[i:i+1], fetch)
		}
	}
	if err != nil {
		return r.wrapError(n, start, err)
	}
	return nil
}

// fetchChecked fetches adjacent chunks, checks each, and fills p from shard offset off.
// After a mismatch it fetches them once more, since a cache may have kept a garbled transfer.
func fetchChecked(extent tree.Extent, p []byte, off int64, chunks []section.Checksum, fetch ReadFunc) error {
	start := chunks[0].Offset
	buf := takeBuffer(chunks[len(chunks)-1].End() - start)
	defer buffers.Put(buf)
	data := *buf
	if err := fetch(extent, data, start); err != nil {
		return err
	}
	for _, c := range chunks {
		switch {
		case c.Matches(data[c.Offset-start:][:c.Size]):
		case extent.Again:
			return errMismatch
		default:
			extent.Again = true
			return fetchChecked(extent, p, off, chunks, fetch)
		}
	}
	if copy(p, data[off-start:]) < len(p) {
		return errors.New("the index has no checksums for part of it")
	}
	return nil
}

// checkLabel reads the member that holds a label. It fetches it as a part of the member that is being read.
func (r *Reader) checkLabel(label tree.Node, beingRead tree.Extent, fetch ReadFunc) error {
	var size int64
	err := r.index.Do(func(t *tree.Tree) {
		_, row := t.Member(label)
		size = row.StoredSize()
		table.Require(size <= labels.MaxMemberSize, "a label comes from a member that is too large")
	})
	if err != nil {
		return err
	}
	buf := takeBuffer(size)
	defer buffers.Put(buf)
	return r.readData(label, *buf, 0, func(own tree.Extent, p []byte, off int64) error {
		beingRead.Again = own.Again
		return fetch(beingRead, p, off)
	})
}

// wrapError adds the shard, the member and the offset to an error.
func (r *Reader) wrapError(n tree.Node, off int64, cause error) error {
	var path string
	_ = r.index.Do(func(t *tree.Tree) { // the message can do without the path
		s, row := t.Member(n)
		path = s.Path(row)
	})
	return fmt.Errorf("shard %s, member %q at byte %d: %w", r.shards[n.Shard()].Location, path, off, cause)
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// takeBuffer returns a buffer, which goes back with buffers.Put.
func takeBuffer(size int64) *[]byte {
	buf := buffers.Get().(*[]byte)
	if int64(cap(*buf)) < size {
		*buf = make([]byte, size+section.ChecksumSpan)
	}
	*buf = (*buf)[:size]
	return buf
}
