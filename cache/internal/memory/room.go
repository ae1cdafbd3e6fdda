package memory

// This file divides the tier's room between staging and ristretto.

// Bytes returns how much the tier holds.
func (t *Tier) Bytes() int64 {
	t.lock()
	defer t.mu.Unlock()
	// While ristretto decides on a block, it holds that on top of its limit.
	return t.stagingBytes + min(t.ristrettoBytes.Load(), t.ristrettoLimit)
}

// StagingLimit returns the room of staging while it is not expanded.
func (t *Tier) StagingLimit() int64 { return t.stagingLimit }

// RistrettoLimit returns the room of ristretto while staging is not expanded.
func (t *Tier) RistrettoLimit() int64 { return t.ristrettoLimit }

// Reserve gives up memory for another use, but at most half of ristretto's room. No other
// call may be under way.
func (t *Tier) Reserve(bytes int64) {
	if t.isView {
		return
	}
	t.ristrettoLimit -= min(bytes, t.ristrettoLimit/2)
	t.ristretto.UpdateMaxCost(t.ristrettoLimit)
}

// ExpandStaging moves most of ristretto's room to staging, or moves it back. A reader whose
// order is known reads nothing twice, and has more use for room to prefetch into.
//
// Staging then has 3/4 of the tier and ristretto 1/8. The rest is for the garbage of such reading.
func (t *Tier) ExpandStaging(expand bool) {
	t.lock()
	changed := t.expanded != expand
	t.expanded = expand
	t.mu.Unlock()
	if !changed {
		return
	}
	if !expand {
		t.ristretto.UpdateMaxCost(t.ristrettoLimit)
		return
	}
	t.ristretto.UpdateMaxCost(max((t.stagingLimit+t.ristrettoLimit)/8, 1))

	// Ristretto would shrink only to admit something, and cannot be cleared while it is in use.
	var keys []uint64
	t.ristretto.IterValues(func(e *Entry) (stop bool) {
		keys = append(keys, keyOf(e.shared))
		return false
	})
	for _, key := range keys {
		t.ristretto.Del(key)
	}
}

func (t *Tier) stagingRoom(expanded bool) int64 {
	if expanded {
		return max((t.stagingLimit+t.ristrettoLimit)*3/4, t.stagingLimit)
	}
	return t.stagingLimit
}

// unreadLimit is how much of staging unread entries may take before they are evicted.
func (t *Tier) unreadLimit(expanded bool) int64 {
	if expanded {
		return t.stagingRoom(true) * 7 / 8
	}
	return t.stagingLimit * 2 / 3
}

// prefetchRoom leaves an eighth of the unread entries' room to reads that cannot wait.
func (t *Tier) prefetchRoom(expanded bool) int64 { return t.unreadLimit(expanded) * 7 / 8 }

// ExpandedPrefetchRoom returns how much can be prefetched while staging is expanded.
func (t *Tier) ExpandedPrefetchRoom() int64 { return t.prefetchRoom(true) }

// HasRoomToPrefetch reports whether n more bytes would fit without evicting an unread entry.
func (t *Tier) HasRoomToPrefetch(n int64) bool {
	t.lock()
	defer t.mu.Unlock()
	return t.stagingBytes-t.read.bytes+n <= t.prefetchRoom(t.expanded)
}

// HasRoomToFetch reports whether fetches in progress take less than half of staging.
func (t *Tier) HasRoomToFetch() bool {
	t.lock()
	defer t.mu.Unlock()
	return t.stagingBytes-t.read.bytes-t.unread.bytes < t.stagingRoom(t.expanded)/2
}
