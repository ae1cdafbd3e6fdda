package ondemand

import (
	"slices"
	"sync"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/index"
)

// This file opens shards, and closes those that have been idle longest.

const (
	// maxOpen bounds the open handles. A compressed shard counts as several, since it keeps decoders.
	maxOpen          = 128
	compressedWeight = 16

	// minIdle lets the request for which a handle was opened come back for it.
	minIdle = time.Second
)

// A handle is a shard that may be open for one way of reading. Its shard's lock guards it.
type handle struct {
	opening  attempt
	contents *contents // nil unless it is open
	users    int
	lastUsed time.Time
}

// contents is what an open handle holds.
type contents struct {
	index  *index.Index // nil for the stored bytes
	reader *cache.Reader
	close  func()
	weight int
}

type openHandle struct {
	*handle
	shard *shard
}

type openHandles struct {
	mu      sync.Mutex // is taken before any shard's lock
	handles []openHandle
}

func (o *openHandles) list() []openHandle {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.handles)
}

// add also closes idle handles, as far as there are too many.
func (o *openHandles) add(added openHandle) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handles = append(o.handles, added)
	weight := 0
	lastUsed := map[*handle]time.Time{}
	for _, h := range o.handles {
		h.shard.mu.Lock()
		weight += h.contents.weight
		lastUsed[h.handle] = h.lastUsed
		h.shard.mu.Unlock()
	}
	slices.SortFunc(o.handles, func(a, b openHandle) int { return lastUsed[a.handle].Compare(lastUsed[b.handle]) })
	o.handles = slices.DeleteFunc(o.handles, func(h openHandle) bool {
		h.shard.mu.Lock()
		defer h.shard.mu.Unlock()
		if weight <= maxOpen || h.users > 0 || time.Since(h.lastUsed) < minIdle {
			return false
		}
		weight -= h.contents.weight
		h.contents.close()
		h.contents = nil
		return true
	})
}

func (h openHandle) release() {
	h.shard.mu.Lock()
	defer h.shard.mu.Unlock()
	h.users--
}

// acquire returns a handle that stays open until it is released.
func (d *Dataset) acquire(i int, stored bool) (openHandle, error) {
	if _, err := d.sizeOf(i); err != nil {
		return openHandle{}, err
	}
	s := &d.shards[i]
	h := openHandle{&s.members, s}
	if stored {
		h.handle = &s.stored
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.contents == nil {
		return openHandle{}, d.try(s, &h.opening, func() error { return d.openHandle(h, i, stored) })
	}
	h.users++
	h.lastUsed = time.Now()
	return h, nil
}

func (d *Dataset) openHandle(h openHandle, i int, stored bool) error {
	open := d.openMembers
	place := 2 * i
	if stored {
		open = openStored
		place = 2*i + 1
	}
	selection, err := d.roster.Select(d.ctx, []int{i}, dataset.Opening{Pins: h.shard.pins, Group: d.group, Place: place})
	if err != nil {
		return err
	}
	opened, err := open(selection, i)
	if err != nil {
		return err
	}
	h.shard.mu.Lock()
	h.contents = opened
	h.lastUsed = time.Now()
	h.shard.mu.Unlock()
	d.open.add(h)
	return nil
}

// openStored takes over the selection's files.
func openStored(selection *dataset.Selection, _ int) (*contents, error) {
	reader, err := selection.NewStoredReader()
	if err != nil {
		selection.Files.Close()
		return nil, err
	}
	return &contents{reader: reader, weight: 1, close: func() {
		reader.Close()
		selection.Files.Close()
	}}, nil
}

func (d *Dataset) scan(selection *dataset.Selection) (*dataset.Dataset, error) {
	d.scans <- struct{}{}
	defer func() { <-d.scans }()
	cfg, err := selection.IndexConfig()
	if err != nil {
		return nil, err
	}
	cfg.Progress = nil
	cfg.ForExtraction = d.allowsDanglingLinks
	return selection.IndexShard(d.ctx, cfg)
}

// openMembers takes over the selection's files.
func (d *Dataset) openMembers(selection *dataset.Selection, i int) (*contents, error) {
	scanned, err := d.scan(selection)
	if err != nil {
		selection.Files.Close()
		return nil, err
	}
	var reader *cache.Reader
	err = d.noteScan(i, scanned)
	if err == nil {
		reader, err = scanned.NewReader()
	}
	if err != nil {
		scanned.Close()
		return nil, err
	}
	opened := &contents{index: scanned.Index, reader: reader, weight: 1, close: func() {
		reader.Close()
		scanned.Close()
	}}
	if scanned.Index.Map(0) != nil {
		opened.weight = compressedWeight
	}
	return opened, nil
}

// eachOpen calls use for each open handle, the one that was used last at the end.
func (d *Dataset) eachOpen(use func(*contents)) {
	var held []openHandle
	lastUsed := map[*handle]time.Time{}
	for _, h := range d.open.list() {
		h.shard.mu.Lock()
		if h.contents != nil {
			h.users++
			held = append(held, h)
			lastUsed[h.handle] = h.lastUsed
		}
		h.shard.mu.Unlock()
	}
	slices.SortFunc(held, func(a, b openHandle) int { return lastUsed[a.handle].Compare(lastUsed[b.handle]) })
	for _, h := range held {
		use(h.contents)
		h.release()
	}
}
