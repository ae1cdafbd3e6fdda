package order

import (
	"slices"
	"sort"
	"time"

	"shardfs/cache"
)

const (
	// A batch that the reader has passed is ended once this many of its reads have gone
	// elsewhere. Until then one of its workers may still be in it.
	staleAfter = 512

	// maxSpread is how many positions a reader's workers may be apart.
	maxSpread = 8192

	// These bound a batch of an order that has no windows.
	minBatch      = 256
	maxBatch      = 4096
	maxBatchBytes = 256 << 20

	// An order that has no windows is a guess, and its reader may be reading only parts of it. So no more is
	// scheduled than freeSamples, and samplesPerRead for each read. That leaves room for reads that the kernel serves.
	freeSamples    = 4096
	samplesPerRead = 4
)

// A reader is one rank of a job, with all its workers, and the schedule ahead of it.
type reader struct {
	order    Order
	recent   *recentSamples // of the order's samples
	rank     Range
	schedule Schedule
	batches  []batch // by position

	furthest int64 // position that has been read
	next     int64 // the first position after all batches
	reads    int64 // samples so far

	positions map[int]int64 // of each thread's latest read, if that was clearly this reader's

	sampleCost int64 // the mean of the latest batch, in bytes

	lastSeen   int64 // Tracker.seen at the latest read that was clearly this reader's
	lastSeenAt time.Time
}

// A batch is a window, or a part of one if whole windows do not fit the caches.
type batch struct {
	scheduled Batch
	Range
	lastRead int64 // reader.reads at the latest read in the batch
}

// covers reports whether a position is near enough to be read by one of the reader's workers.
func (r *reader) covers(position int64) bool {
	near := Range{r.furthest - maxSpread, r.next + maxSpread}
	if len(r.batches) > 0 {
		near.Start = min(near.Start, r.batches[0].Start)
	}
	return r.rank.contains(position) && near.contains(position)
}

// passedBy reports whether a thread's read comes soon after its previous one. The thread has then
// passed the positions in between, whose samples the kernel had.
func (r *reader) passedBy(thread int, position int64) (passed Range, goesOn bool) {
	previous, isKnown := r.positions[thread]
	delete(r.positions, thread) // or a thread that reads at random would match it in the end
	if !isKnown || position <= previous || position > previous+lookBack {
		return Range{}, false
	}
	return Range{previous + 1, position}, true
}

func (r *reader) notePosition(thread int, position int64) {
	const maxThreads = 1024
	if r.positions == nil || len(r.positions) == maxThreads {
		r.positions = map[int]int64{}
	}
	r.positions[thread] = position
}

// skip frees the room of samples that were fetched in vain. It would otherwise be missing for those to come.
func (r *reader) skip(positions Range) {
	if positions.Len() == 0 {
		return
	}
	if _, window := r.order.Around(positions.Start); window.Len() > 0 {
		return // they may share blocks with samples that are still to be read
	}
	samples := func(yield func(int64) bool) {
		for position := positions.Start; position < positions.End && yield(r.order.Sample(position)); {
			position++
		}
	}
	_ = r.order.Samples().Visit(samples, r.schedule.Skip) // the end of their batch frees them too
}

func (r *reader) close() {
	for _, b := range r.batches {
		b.scheduled.End()
	}
	r.schedule.Close()
}

// advance records a read, and keeps the reader's schedule one batch ahead of it. It reports
// whether the read was clearly this reader's, which it is if its thread goes on from an earlier one.
func (t *Tracker) advance(r *reader, position int64, goesOn bool) (followed bool) {
	// Beside jobs that shuffle, some reads match by chance. Those must not keep a reader alive.
	followed = goesOn || r.recent.showFollower(r.order, r.rank, position)
	if followed {
		r.lastSeen = t.seen
		r.lastSeenAt = time.Now()
	}
	r.furthest = max(r.furthest, position)
	r.reads++
	if _, isGuess := t.guessed[r.order]; isGuess {
		t.guessed[r.order] -= samplesPerRead
	}
	i := r.batchFrom(position)
	if i < len(r.batches) && r.batches[i].contains(position) {
		r.batches[i].lastRead = r.reads
	}
	if followed {
		t.fillGap(r, position+1)
	}
	r.endStaleBatches()
	t.scheduleAhead(r)
	return followed
}

func (t *Tracker) isWasteful(o Order) bool { return t.guessed[o] > freeSamples }

// batchFrom returns the index of the batch that holds a position, or else of the first one after it.
func (r *reader) batchFrom(position int64) int {
	return sort.Search(len(r.batches), func(i int) bool { return r.batches[i].End > position })
}

// fillGap schedules the positions from start on, if they were passed over. That happens to a
// worker that lags behind the one by which the reader was found, or that has started again.
func (t *Tracker) fillGap(r *reader, start int64) {
	i := r.batchFrom(start)
	gap := Range{start, r.next}
	if i < len(r.batches) {
		gap.End = r.batches[i].Start
	}
	if gap.Len() <= 0 || t.isWasteful(r.order) {
		return
	}
	samples, taken, err := t.nextBatch(r, gap)
	if err == nil {
		r.batches = slices.Insert(r.batches, i, batch{r.schedule.AddOverdue(samples), taken, r.reads})
	}
}

func (r *reader) endStaleBatches() {
	r.batches = slices.DeleteFunc(r.batches, func(b batch) bool {
		stale := b.End <= r.furthest && r.reads-b.lastRead > staleAfter
		if stale {
			b.scheduled.End()
		}
		return stale
	})
}

// scheduleAhead adds batches until there are two, and the reader has not entered the last.
func (t *Tracker) scheduleAhead(r *reader) {
	for r.next < r.rank.End && !t.isWasteful(r.order) && (len(r.batches) < 2 || r.batches[len(r.batches)-1].Start <= r.furthest) {
		samples, taken, err := t.nextBatch(r, Range{max(r.next, r.furthest-maxSpread), r.rank.End})
		if err != nil {
			return // the reads will meet the same error
		}
		r.batches = append(r.batches, batch{r.schedule.Add(samples), taken, r.reads})
		r.next = taken.End
	}
}

// nextBatch takes positions from the start of a range, up to the end of their window or of the
// reader's share of the caches. It returns their samples, less those that have just been read.
func (t *Tracker) nextBatch(r *reader, from Range) (samples []cache.Expected, taken Range, err error) {
	active := t.activeReaders(r)
	room, maxSamples := t.cfg.Prefetcher.ScheduleRoom()
	// The next batch is fetched while this one is used up, so a batch takes 4/5 of the share.
	budget := room / active / 5 * 4
	limit := min(from.End, from.Start+max(maxSamples/active, 1))
	_, window := r.order.Around(from.Start)
	hasWindow := window.Len() > 0
	if hasWindow {
		limit = min(limit, window.End)
	} else {
		limit = min(limit, from.Start+r.batchLength(room))
		budget = min(budget, maxBatchBytes)
	}

	taken = Range{from.Start, from.Start}
	var cost, sample int64
	inOrder := func(yield func(int64) bool) {
		for position := from.Start; position < limit && (cost < budget || taken.Len() == 0); position++ {
			sample = r.order.Sample(position)
			if !yield(sample) {
				return
			}
		}
	}
	err = r.order.Samples().Visit(inOrder, func(bytes []cache.Expected) {
		taken.End++
		for _, e := range bytes {
			cost += e.Cost()
		}
		if !r.recent.has[sample] {
			samples = append(samples, bytes...)
		}
	})
	if !hasWindow {
		t.guessed[r.order] += taken.Len()
	}
	r.sampleCost = cost / max(taken.Len(), 1)
	if hasWindow && cost >= budget {
		need := float64(cost) / float64(taken.Len()) * float64(window.Len()) * 5 / 4
		t.reportShortage(r, need, room, active)
	}
	return samples, taken, err
}

// batchLength is for an order that has no windows. It grows with what has been read, so that
// little is fetched in vain for a reader that soon stops.
//
// Unless there is room for the whole dataset, it stays a small part of that. In a larger part, many
// samples would lie near each other by chance, and the bytes between them would be fetched too.
func (r *reader) batchLength(room int64) int64 {
	length := min(r.reads, maxBatch)
	all := r.order.Samples().Len()
	if room/all < r.sampleCost {
		length = min(length, all/512)
	}
	return max(length, minBatch)
}

// activeReaders counts the readers that share the caches, r included.
func (t *Tracker) activeReaders(r *reader) int64 {
	active := int64(1)
	for _, other := range t.readers {
		if other != r && t.seen-other.lastSeen < staleAfter && other.next < other.rank.End {
			active++
		}
	}
	return active
}

// reportShortage is called when a batch has been cut short for lack of room.
func (t *Tracker) reportShortage(r *reader, need float64, room, active int64) {
	isShort := need*float64(active) > 1.1*float64(room)
	// A new reader may only have replaced another, which counts as active for a while.
	isLasting := need > float64(room) || r.reads > 2*staleAfter || active > 2
	if isShort && isLasting && !t.toldShortage {
		t.toldShortage = true
		t.cfg.OnShortage(int64(need), room)
	}
}
