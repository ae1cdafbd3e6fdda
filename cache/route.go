package cache

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// An Expected is a sample that is going to be read.
type Expected struct {
	Shard int
	Span  Span
}

// Cost returns how much of RouteRoom's bytes the sample takes.
func (e Expected) Cost() int64 { return e.Span.in(e.Shard).cost() }

// A Route fetches ahead of a reader whose order is known. It is told that order a
// leg at a time, and fetches the neighbours within a leg together. Its methods are
// for one goroutine.
type Route struct {
	cache  *Cache
	queue  chan *Leg
	cancel context.CancelFunc
}

// A Leg is some samples of a route.
type Leg struct {
	cache   *Cache
	byPlace []*bundle
	byUse   []*bundle
	ctx     context.Context
	cancel  context.CancelFunc
}

// A bundle is samples that one request fetches.
type bundle struct {
	piece
	samples  []piece // in the order of their bytes, and apart from each other
	firstUse int
	launched sync.Once
}

const (
	// maxGap is how much between two samples is fetched to save a request.
	maxGap = 16 << 10

	// roomPause comes before another look at whether a bundle would fit.
	roomPause = 10 * time.Millisecond

	// maxLegs is how many legs may wait to be fetched on one route.
	maxLegs = 8
)

// routes holds what all routes expect.
type routes struct {
	slots chan struct{} // bound the fetches that no reader has asked for

	mu   sync.RWMutex
	legs []*Leg
	open int
}

// RouteRoom returns how many bytes all routes together can hold ahead of their readers,
// and how many samples they can keep track of in one leg each.
func (c *Cache) RouteRoom() (bytes, samples int64) {
	if bytes = c.path.routeRoom(); bytes < c.cfg.Memory && c.pathName == Blocks {
		return bytes, bytes // their costs allow for that
	}
	return bytes, max(c.cfg.Memory/(4<<10), 32<<10)
}

// MayBeRouted says that reads which look shuffled may prove to be on a route. The
// cache is then slower to take them for a shuffle.
func (c *Cache) MayBeRouted() { c.mayBeRouted.Store(true) }

// NewRoute returns a route, which must be closed before the cache is.
func (c *Cache) NewRoute() *Route {
	c.started.Do(c.start)
	ctx, cancel := context.WithCancel(c.ctx)
	r := &Route{cache: c, queue: make(chan *Leg, maxLegs), cancel: cancel}
	c.countRoutes(1)
	c.prefetch.running.Go(func() {
		for {
			select {
			case leg := <-r.queue:
				leg.fetch()
			case <-ctx.Done():
				return
			}
		}
	})
	return r
}

func (c *Cache) countRoutes(more int) {
	c.routes.mu.Lock()
	defer c.routes.mu.Unlock()
	c.routes.open += more
	c.path.routed(c.routes.open > 0)
}

// Close ends the route. Its legs must have been ended.
func (r *Route) Close() {
	r.cancel()
	r.cache.countRoutes(-1)
}

// Add takes the samples that come next, in the order that they will be read.
func (r *Route) Add(samples []Expected) *Leg {
	leg := r.cache.newLeg(samples)
	select {
	case r.queue <- leg:
	default: // its reads fetch its bundles
	}
	return leg
}

// AddOverdue takes samples that are being read already, and do not wait their turn.
func (r *Route) AddOverdue(samples []Expected) *Leg {
	leg := r.cache.newLeg(samples)
	r.cache.prefetch.running.Go(leg.fetch)
	return leg
}

func (c *Cache) newLeg(samples []Expected) *Leg {
	leg := &Leg{cache: c, byPlace: c.bundle(samples)}
	leg.ctx, leg.cancel = context.WithCancel(c.ctx)
	leg.byUse = slices.SortedFunc(slices.Values(leg.byPlace), func(a, b *bundle) int { return cmp.Compare(a.firstUse, b.firstUse) })
	c.routes.mu.Lock()
	c.routes.legs = append(c.routes.legs, leg)
	c.routes.mu.Unlock()
	return leg
}

func (c *Cache) bundle(samples []Expected) (bundles []*bundle) {
	type use struct {
		piece
		order int
	}
	uses, room := make([]use, 0, len(samples)), c.path.routeRoom()
	for order, s := range samples {
		// One that is huge is a run of its own, and the policy's business.
		if at := c.places[s.Shard].content; s.Span.End > s.Span.Start && s.Span.End-s.Span.Start < room/4 {
			uses = append(uses, use{s.Span.plus(at.Start).in(at.source), order})
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Or(cmp.Compare(a.shard, b.shard), cmp.Compare(a.off, b.off)) })
	var last *bundle
	for _, u := range uses {
		switch {
		case last == nil || u.shard != last.shard || u.off > last.end()+maxGap || u.off >= last.end() && u.end() > last.off+pieceSize:
			last = &bundle{piece: u.piece, firstUse: u.order}
			bundles = append(bundles, last)
		case u.off < last.end():
			continue // links have made two samples overlap, and this one is fetched when it is read
		}
		last.samples, last.size, last.firstUse = append(last.samples, u.piece), u.end()-last.off, min(last.firstUse, u.order)
	}
	return bundles
}

// End gives up what has not been read of a leg.
func (l *Leg) End() {
	l.cancel()
	routes := &l.cache.routes
	routes.mu.Lock()
	routes.legs = slices.DeleteFunc(routes.legs, func(other *Leg) bool { return other == l })
	routes.mu.Unlock()
	for _, b := range l.byPlace {
		l.cache.path.abandon(b)
	}
}

func (l *Leg) fetch() {
	c := l.cache
	for _, b := range l.byUse {
		for !c.path.hasRoomFor(b) && l.ctx.Err() == nil {
			c.prefetch.pause(roomPause)
		}
		select {
		case c.routes.slots <- struct{}{}:
			c.launch(b, func() { <-c.routes.slots })
		case <-l.ctx.Done():
			return
		}
	}
}

// launch starts fetching a bundle unless that has been done, and calls done when
// it has no more to do.
func (c *Cache) launch(b *bundle, done func()) {
	var fetch func()
	if b.launched.Do(func() { fetch = c.path.expect(b) }); fetch == nil {
		done()
		return
	}
	c.prefetch.running.Go(func() {
		defer done()
		fetch()
	})
}

// onRoute reports whether a read is expected. If its bundle's turn has not come,
// it has now.
func (c *Cache) onRoute(r Request) bool {
	if r.Stored || !c.mayBeRouted.Load() {
		return false
	}
	b := c.routes.find(r.Shard, r.Offset)
	if b != nil {
		c.launch(b, func() {})
	}
	return b != nil
}

func (r *routes) find(shard int, off int64) *bundle {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, leg := range r.legs {
		all := leg.byPlace
		i := sort.Search(len(all), func(i int) bool { return all[i].shard > shard || all[i].shard == shard && all[i].end() > off })
		if i < len(all) && all[i].shard == shard && all[i].off <= off {
			return all[i]
		}
	}
	return nil
}
