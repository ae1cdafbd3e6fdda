// Package policy tells from the reads so far what will be read next. It sees
// only positions, does no I/O and keeps no clock, so traces can test it.
//
// Positions run through all shards in order, so a window that passes the end of
// one shard goes on into the next.
package policy

import (
	"cmp"
	"math/bits"
	"slices"
)

// A Pattern is what the readers of a mount are doing, taken together.
type Pattern uint8

// The patterns.
const (
	Stray Pattern = iota // too few reads to tell
	InOrder
	Shuffled
	Planned // known beforehand, which is not for a policy to find
)

func (p Pattern) String() string { return [...]string{"stray", "in order", "shuffled", "planned"}[p] }

// A Range is the positions from Start up to End.
type Range struct{ Start, End int64 }

// Empty reports whether the range holds nothing.
func (r Range) Empty() bool { return r.End <= r.Start }

// Advice is the response to one read.
type Advice struct {
	Pattern Pattern
	Ahead   Range // will be read soon, and was not advised to this reader before
	InRun   bool  // the read lies in what was advised, or leads up to it
}

// Small is the size up to which a member read on its own gets no advice. A cache
// does best to fetch such a one whole.
const Small = 1 << 20

const (
	maxCursors = 64

	// The reach is how far from a cursor a read may start and still continue it.
	// Readers skip members, and workers with small batches overtake each other.
	// In a small dataset it is less, or every read would be near some cursor.
	minReach = 16 << 10
	maxReach = 512 << 10

	// A cursor is a run once it has passed this many members. One or two near
	// each other happen by chance, and a shuffled sample has a few.
	runMembers = 8

	// history is how many members the pattern is judged by.
	history = 64

	// step is the least that is worth advising at a time.
	step = 1 << 20
)

// A cursor follows one reader, or several that are close together.
type cursor struct {
	start, next int64 // it has covered [start, next)
	memberEnd   int64 // of the member that it is in
	members     int
	credit      int64 // bytes of reading in order that its window rests on
	ahead       int64 // advised up to here
	used        uint64
	passed      int64 // the policy's, at the last use
}

// A Policy watches one mount. It is not safe for concurrent use.
type Policy struct {
	size    int64
	budget  int64
	reach   int64
	cursors [maxCursors]cursor
	reads   uint64
	passed  int64 // bytes that all cursors have moved over

	// jumps has a bit for each of the latest members, set if it began a new cursor.
	jumps   uint64
	members int
}

// New returns a policy for positions below size whose windows add up to about
// budget bytes at most.
func New(size, budget int64) *Policy {
	return &Policy{size: size, budget: budget, reach: min(max(size/(16*maxCursors), minReach), maxReach)}
}

// Observe takes a read within a member that ends at memberEnd.
func (p *Policy) Observe(read Range, memberEnd int64) Advice {
	p.reads++
	c, continued := p.cursorFor(read)
	if memberEnd != c.memberEnd {
		c.memberEnd = memberEnd
		c.members++
		p.count(!continued)
		if c.members == 2 {
			p.inherit(c)
		}
	}
	moved := max(read.End-c.next, 0)
	p.passed += moved
	c.next, c.credit, c.used, c.passed = c.next+moved, c.credit+moved, p.reads, p.passed

	a := Advice{Pattern: p.pattern()}
	limit := p.size
	if c.members < runMembers && c.next-c.start <= max(p.budget, Small) || a.Pattern == Shuffled && c.members < history {
		// Nothing says yet that the reader wants more than this member.
		if limit = memberEnd; c.next-c.start <= Small {
			return a
		}
	}
	a.InRun = true
	window := min(max(2*c.credit, step), p.share())
	if from, to := max(c.ahead, c.next), min(c.next+window, limit); to-from >= min(window/4, 4*step) || to == limit && to > from {
		a.Ahead, c.ahead = Range{from, to}, to
	}
	return a
}

// cursorFor returns the nearest cursor that the read continues, or else a new
// one in place of the one that has been idle longest.
func (p *Policy) cursorFor(read Range) (c *cursor, continued bool) {
	nearest, idlest := p.reach+1, &p.cursors[0]
	for i := range p.cursors {
		other := &p.cursors[i]
		if other.used < idlest.used {
			idlest = other
		}
		// A reader that stops early in a member goes on from its end.
		distance := min(abs(read.Start-other.next), abs(read.Start-other.memberEnd))
		// A cursor of the last epoch would count its old window as advised.
		if other.used != 0 && distance < nearest && p.passed-other.passed <= p.size/2 {
			c, nearest = other, distance
		}
	}
	if c != nil {
		return c, true
	}
	*idlest = cursor{start: read.Start, next: read.Start}
	return idlest, false
}

// inherit lets a cursor that begins in another's window carry on its run: that
// is a worker starting on its next batch. One that begins behind the window, or
// in an idle one, is a new epoch, for which nothing has been advised yet.
func (p *Policy) inherit(c *cursor) {
	for i := range p.cursors {
		other := &p.cursors[i]
		if other.members >= runMembers && p.isActive(other) && other.next-p.reach <= c.start && c.start < other.ahead+p.reach {
			c.members, c.credit, c.ahead = runMembers, max(c.credit, other.credit), max(c.ahead, other.ahead)
		}
	}
}

// share is the largest window for now: the budget, split between the runs that
// are active and not in one another's windows.
func (p *Policy) share() int64 {
	var all [maxCursors]Range
	windows := all[:0]
	for i := range p.cursors {
		if c := &p.cursors[i]; c.ahead > c.next && p.isActive(c) {
			windows = append(windows, Range{c.next, c.ahead})
		}
	}
	slices.SortFunc(windows, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	var n, end int64
	for _, w := range windows {
		if w.Start >= end {
			n++
		}
		end = max(end, w.End)
	}
	return p.budget / max(n, 1)
}

func (p *Policy) isActive(c *cursor) bool { return p.reads-c.used <= 4*history }

func (p *Policy) count(jump bool) {
	p.jumps <<= 1
	if jump {
		p.jumps |= 1
	}
	p.members = min(p.members+1, history)
}

// pattern calls it a shuffle when runs are shorter than a cursor needs.
func (p *Policy) pattern() Pattern {
	switch {
	case p.members < history:
		return Stray
	case bits.OnesCount64(p.jumps) > history/runMembers*3/2:
		return Shuffled
	default:
		return InOrder
	}
}

func abs(n int64) int64 { return max(n, -n) }
