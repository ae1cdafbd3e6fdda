package order

// An order counts as followed at a position if, of the lookBack samples before it, at
// least minEvidence have just been read, one of them among the nearest lookBackNear.
// The kernel may have served the others from its cache.
const (
	minEvidence  = 6
	lookBack     = 16
	lookBackNear = 2
)

// recentSamples holds the latest samples that were read.
type recentSamples struct {
	ring []int64
	has  map[int64]bool
	next int
}

// newRecentSamples takes the number of all samples. The ring holds at most 1/64 of a large
// dataset, so a random read rarely matches it.
func newRecentSamples(all int64) *recentSamples {
	return &recentSamples{ring: make([]int64, min(max(all/64, 2*lookBack), 4096)), has: map[int64]bool{}}
}

// add reports false if a sample is there already.
func (r *recentSamples) add(sample int64) bool {
	if r.has[sample] {
		return false
	}
	if len(r.has) == len(r.ring) {
		delete(r.has, r.ring[r.next])
	}
	r.ring[r.next] = sample
	r.has[sample] = true
	r.next = (r.next + 1) % len(r.ring)
	return true
}

// showFollower reports whether the recent reads show that someone has come to a position along its order.
func (r *recentSamples) showFollower(o Order, rank Range, position int64) bool {
	return r.hasBefore(o, rank, position, 1, lookBackNear) && r.hasBefore(o, rank, position, minEvidence, lookBack)
}

// hasBefore reports whether, of the n samples before a position, at least the wanted number are recent.
func (r *recentSamples) hasBefore(o Order, rank Range, position, wanted, n int64) bool {
	for before := position - 1; before >= max(position-n, rank.Start) && wanted > 0; before-- {
		if r.has[o.Sample(before)] {
			wanted--
		}
	}
	return wanted == 0
}
