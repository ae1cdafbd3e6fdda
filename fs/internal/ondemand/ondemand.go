// Package ondemand serves the shards of a roster without scanning them first. It scans a shard when
// that is first entered, and keeps a bounded number of them open. It answers in the terms of one index
// of all the shards, though each has an index and a reader of its own.
//
// No method waits for a scan. It starts one and returns a *Pending, and the caller asks again later.
package ondemand

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/keep"
	"shardfs/index"

	"github.com/zeebo/xxh3"
)

const (
	// maxScans bounds the shards that are being opened at once.
	maxScans = 8

	// retryPause is how long a failure stands, so that each file of a damaged shard does not cost a scan.
	retryPause = 10 * time.Second

	// pinsAhead is how many shards are asked for their sizes ahead of ls -l.
	pinsAhead = 32
)

// Pending is the error of a call that needs a shard which is being opened.
type Pending struct{ done <-chan struct{} }

func (*Pending) Error() string { return "the shard is being scanned" }

// Wait returns when the call is worth making again, or ctx ends.
func (p *Pending) Wait(ctx context.Context) {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
}

// A Dataset is safe for concurrent use.
type Dataset struct {
	roster  *dataset.Roster
	modTime int64
	kept    *keep.Store
	group   *cache.Group

	allowsDanglingLinks bool

	ctx     context.Context // ends the scans
	cancel  context.CancelFunc
	scans   chan struct{}
	running sync.WaitGroup

	lastAsked atomic.Int64 // 1 plus the shard whose size was last asked for

	shards []shard
	open   openHandles

	totalMu sync.Mutex
	total   index.Summary
	scanned int
}

// A shard has a handle for each way in which it is read, so that streaming it takes no scan.
type shard struct {
	mu sync.Mutex // guards all this, and the handles

	pinning attempt
	pins    []cache.Pin // nil until the shard's version is fixed
	size    int64

	members, stored handle

	record     record
	recordSlot keep.Slot // 0 until there is a record
}

// A record is what a later server must find again, since the kernel keeps the nodes and the data that it has been given.
type record struct {
	Shard      int64
	Stamp      uint64
	WasScanned bool
	Summary    index.Summary
}

// New returns a dataset, which must be closed before the roster's source is. modTime dates the shards and
// their roots. kept may have the records of an earlier server.
func New(roster *dataset.Roster, modTime time.Time, kept *keep.Store) (*Dataset, error) {
	if len(roster.Shards) > maxShards {
		return nil, fmt.Errorf("%d shards exceed the limit of %d; mount a part of them", len(roster.Shards), maxShards)
	}
	group, err := cache.NewGroup(roster.Source.Config.Cache.Memory)
	if err != nil {
		return nil, err
	}
	d := &Dataset{
		roster: roster, modTime: modTime.UnixNano(), kept: kept, group: group,
		scans: make(chan struct{}, maxScans), shards: make([]shard, len(roster.Shards)),
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	for slot, r := range keep.Take[record](kept, keep.Shard) {
		d.shards[r.Shard].record = r
		d.shards[r.Shard].recordSlot = slot
		if r.WasScanned {
			d.count(r.Summary)
		}
	}
	return d, nil
}

// maxShards is as many as a node has room for.
const maxShards = 1 << 20

// AllowDanglingLinks keeps a link to nothing from counting as damage. It must come before any other call.
func (d *Dataset) AllowDanglingLinks() { d.allowsDanglingLinks = true }

// Interrupt ends the scans, and fails every read that waits for storage.
func (d *Dataset) Interrupt() {
	d.cancel()
	d.eachOpen(func(c *contents) { c.reader.Interrupt() })
}

// Close releases all shards. No other call may be under way or follow.
func (d *Dataset) Close() {
	d.Interrupt()
	d.running.Wait()
	for _, h := range d.open.list() {
		h.contents.close()
	}
	d.group.Close()
}

// An attempt is some work in the background. Its shard's lock guards it.
type attempt struct {
	done     chan struct{} // nil unless the work is under way
	failure  error
	failedAt time.Time
}

// try starts work, unless that is under way or has just failed. It returns a *Pending, or that failure. The shard must be locked.
func (d *Dataset) try(s *shard, a *attempt, work func() error) error {
	if a.done != nil {
		return &Pending{a.done}
	}
	if a.failure != nil && time.Since(a.failedAt) < retryPause {
		return a.failure
	}
	a.done = make(chan struct{})
	d.running.Go(func() {
		err := work()
		s.mu.Lock()
		defer s.mu.Unlock()
		a.failure = err
		a.failedAt = time.Now()
		close(a.done)
		a.done = nil
	})
	return &Pending{a.done}
}

// sizeOf fixes the version of shard i, and returns its size.
func (d *Dataset) sizeOf(i int) (int64, error) {
	s := &d.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pins != nil {
		return s.size, nil
	}
	return 0, d.try(s, &s.pinning, func() error { return d.pin(i) })
}

func (d *Dataset) pin(i int) error {
	// The group spares it tiers of its own. It reads nothing, so the place does not matter.
	selection, err := d.roster.Select(d.ctx, []int{i}, dataset.Opening{Group: d.group, NoDisk: true})
	if err != nil {
		return err
	}
	defer selection.Files.Close()
	stamp := xxh3.HashString(selection.Stamps()[0])
	s := &d.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recordSlot != 0 && s.record.Stamp != stamp {
		return d.changedError(i)
	}
	s.pins = selection.Pins()
	s.size = selection.Shards[0].Size
	s.record.Shard = int64(i)
	s.record.Stamp = stamp
	s.recordSlot = d.kept.Put(s.recordSlot, keep.Shard, s.record)
	return nil
}

// pinAfter fixes the versions of the next shards, if the one before shard i has just been asked for too.
func (d *Dataset) pinAfter(i int) {
	if d.lastAsked.Swap(int64(i)+1) != int64(i) || i == 0 {
		return
	}
	for next := i + 1; next < min(i+pinsAhead, len(d.shards)); next++ {
		_, _ = d.sizeOf(next) // whoever needs the size gets the error
	}
}

func (d *Dataset) changedError(i int) error {
	return fmt.Errorf("shard %s has changed since it was first used; mount again", d.roster.Shards[i].Location)
}

// noteScan records what a scan has found, and compares it with any earlier one.
func (d *Dataset) noteScan(i int, scanned *dataset.Dataset) error {
	found := scanned.Index.Summary(0)
	s := &d.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.record.WasScanned {
		if found != s.record.Summary {
			return d.changedError(i)
		}
		return nil
	}
	s.record.WasScanned = true
	s.record.Summary = found
	s.recordSlot = d.kept.Put(s.recordSlot, keep.Shard, s.record)
	d.count(found)
	d.roster.WarnOfScan(scanned)
	return nil
}

func (d *Dataset) count(found index.Summary) {
	d.totalMu.Lock()
	defer d.totalMu.Unlock()
	d.scanned++
	d.total.Files += found.Files
	d.total.Samples += found.Samples
	d.total.Bytes += found.Bytes
}

// Total sums the summaries of the shards that have been scanned so far.
func (d *Dataset) Total() index.Summary {
	d.totalMu.Lock()
	defer d.totalMu.Unlock()
	return d.total
}

// Unscanned returns how many shards have not been scanned so far.
func (d *Dataset) Unscanned() int {
	d.totalMu.Lock()
	defer d.totalMu.Unlock()
	return len(d.shards) - d.scanned
}
