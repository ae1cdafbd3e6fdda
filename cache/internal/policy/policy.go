// Package policy detects sequential and shuffled reading, and advises what to read ahead.
// It sees only positions in an address space. It does no I/O and keeps no clock.
//
// It has no state for a file handle: a small file is one read, so a pattern exists only
// across files. Instead it keeps a few cursors, each of which follows reads that come
// close after one another.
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
	Planned // known beforehand; a Policy never gives this
)

func (p Pattern) String() string { return [...]string{"stray", "in order", "shuffled", "planned"}[p] }

// A Range is the positions from Start up to End.
type Range struct{ Start, End int64 }

// Empty reports whether the range holds nothing.
func (r Range) Empty() bool { return r.End <= r.Start }

// Advice is the response to one read.
type Advice struct {
	Pattern    Pattern
	Ahead      Range // will be read soon, and was not advised to this reader before
	Sequential bool  // the read lies in what was advised, or leads up to it
	Jumps      bool  // the read lies near no recent one

	// Browsing says that nothing near the read is likely to be wanted. A Policy never sets it.
	Browsing bool
}

// Small is the size up to which a member that is read on its own gets no read-ahead.
// A cache does best to fetch such a member whole.
const Small = 1 << 20

const (
	maxCursors = 64

	// The reach is how far from a cursor a read may start and still continue it.
	// Readers skip members, and workers with small batches overtake each other.
	// In a small dataset it is less, or every read would be near some cursor.
	minReach = 16 << 10
	maxReach = 512 << 10

	// A cursor counts as a sequential run once it has passed this many members. Fewer would
	// not do: a shuffled sample has several members, and two samples can be neighbours by chance.
	runMembers = 8

	// history is how many members the pattern is judged by.
	history = 64

	// maxJumps is how many of those may begin a new cursor in sequential reading. The shortest
	// runs would jump history/runMembers times, and this allows half as many again.
	maxJumps = history / runMembers * 3 / 2

	// step is the least that is worth advising at a time.
	step = 1 << 20
)

// A cursor follows one reader, or several that are close together.
type cursor struct {
	start, next int64 // it has covered [start, next)
	memberEnd   int64 // of the member that it is in
	members     int
	credit      int64  // bytes read in order; its window is twice that
	ahead       int64  // advised up to here
	lastRead    uint64 // Policy.reads when it was last used; 0 if never
	passed      int64  // Policy.passed at that time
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
	c.next += moved
	c.credit += moved
	c.lastRead = p.reads
	c.passed = p.passed

	pattern := p.pattern()
	limit := p.size
	if !p.spansMembers(c, pattern) {
		if c.next-c.start <= Small {
			return Advice{Pattern: pattern, Jumps: !continued}
		}
		limit = memberEnd
	}
	return Advice{Pattern: pattern, Sequential: true, Ahead: p.extendWindow(c, limit)}
}

// spansMembers reports whether a cursor's reader is likely to go on past its current member.
func (p *Policy) spansMembers(c *cursor, pattern Pattern) bool {
	if pattern == Shuffled && c.members < history {
		return false
	}
	return c.members >= runMembers || c.next-c.start > max(p.budget, Small)
}

// extendWindow returns what is newly within a cursor's window, unless that is too little to be worth a fetch.
func (p *Policy) extendWindow(c *cursor, limit int64) Range {
	window := min(max(2*c.credit, step), p.share())
	added := Range{max(c.ahead, c.next), min(c.next+window, limit)}
	isEnough := added.End-added.Start >= min(window/4, 4*step)
	isLast := added.End == limit && !added.Empty()
	if !isEnough && !isLast {
		return Range{}
	}
	c.ahead = added.End
	return added
}

// cursorFor returns the nearest cursor that the read continues, or else a new
// one in place of the one that has been idle longest.
func (p *Policy) cursorFor(read Range) (c *cursor, continued bool) {
	nearest := p.reach + 1
	idlest := &p.cursors[0]
	for i := range p.cursors {
		other := &p.cursors[i]
		if other.lastRead < idlest.lastRead {
			idlest = other
		}
		// A reader that stops early in a member goes on from its end.
		distance := min(abs(read.Start-other.next), abs(read.Start-other.memberEnd))
		// A cursor of the last epoch would count its old window as advised.
		if other.lastRead != 0 && distance < nearest && p.passed-other.passed <= p.size/2 {
			c = other
			nearest = distance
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
			c.members = runMembers
			c.credit = max(c.credit, other.credit)
			c.ahead = max(c.ahead, other.ahead)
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

func (p *Policy) isActive(c *cursor) bool { return p.reads-c.lastRead <= 4*history }

func (p *Policy) count(jump bool) {
	p.jumps <<= 1
	if jump {
		p.jumps |= 1
	}
	p.members = min(p.members+1, history)
}

// pattern is Shuffled if readers jump so often that their cursors do not become runs.
func (p *Policy) pattern() Pattern {
	switch {
	case p.members < history:
		return Stray
	case bits.OnesCount64(p.jumps) > maxJumps:
		return Shuffled
	default:
		return InOrder
	}
}

func abs(n int64) int64 { return max(n, -n) }
