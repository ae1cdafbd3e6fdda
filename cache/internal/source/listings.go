package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"shardfs/cache/internal/backend"
)

// This file remembers what listings have said of objects, so that opening one takes no request.

const (
	// minToList is how many files must be about to be opened for a listing to be worth its requests.
	minToList = 50

	// minToTrust is how many entries a listing must have for a request to be spent on checking it.
	minToTrust = 4
)

// A listings belongs to one host. It is safe for concurrent use.
type listings struct {
	mu      sync.RWMutex
	objects map[backend.URL]backend.Info // without a validator if that is not known
	whole   []backend.URL                // the prefixes of which every object is in objects
	trust   trust
}

// Some stores give another ETag in a listing than with the object, so one object is compared.
type trust int

const (
	unchecked trust = iota
	trusted
	distrusted
)

var errNotListed = fmt.Errorf("the store's listing does not have it (%w); check the URL", fs.ErrNotExist)

// lookUp returns an error only if the object is known to be missing.
func (l *listings) lookUp(u backend.URL) (info backend.Info, isKnown bool, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	info, isListed := l.objects[u]
	covers := func(prefix backend.URL) bool {
		return prefix.Query == u.Query && strings.HasPrefix(u.Path, prefix.Path)
	}
	if !isListed && slices.ContainsFunc(l.whole, covers) {
		return info, true, errNotListed
	}
	return info, l.trust == trusted && info.HasStrongETag(), nil
}

func (l *listings) has(u backend.URL) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	_, isListed := l.objects[u]
	return isListed
}

func (l *listings) add(prefix backend.URL, entries []backend.Entry, isWhole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.objects == nil {
		l.objects = map[backend.URL]backend.Info{}
	}
	for _, e := range entries {
		l.objects[e.URL] = e.Info
	}
	if isWhole && len(entries) > 0 { // an empty one may only show that the prefix is a file
		l.whole = append(l.whole, prefix)
	}
}

func (l *listings) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.objects = nil
	l.whole = nil
}

// list returns the entries of at most so many pages, and remembers them.
func (h *host) list(ctx context.Context, b backend.Backend, prefix backend.URL, pages int) ([]backend.Entry, error) {
	entries, isWhole, err := h.ListSome(ctx, b, prefix, pages)
	if err != nil {
		return nil, err
	}
	h.listings.add(prefix, entries, isWhole)
	if len(entries) >= minToTrust {
		h.checkListing(ctx, b, slices.MaxFunc(entries, func(a, b backend.Entry) int { return cmp.Compare(a.Info.Size, b.Info.Size) }))
	}
	return entries, nil
}

func (h *host) checkListing(ctx context.Context, b backend.Backend, e backend.Entry) {
	l := &h.listings
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trust != unchecked {
		return
	}
	l.trust = distrusted // whoever opens the object gets any error
	if info, err := h.Stat(ctx, b.Object(e.URL)); err == nil && info.Size == e.Info.Size && info.ETag == e.Info.ETag {
		l.trust = trusted
	}
}

// List returns the files whose locations start as prefix does. It fails unless prefix.CanList().
func (c *Client) List(ctx context.Context, prefix Location) ([]Location, error) {
	b, h, err := c.backendFor(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var entries []backend.Entry
	if prefix.IsLocal() {
		entries, err = h.List(ctx, b, prefix.url)
	} else {
		entries, err = h.list(ctx, b, prefix.url, math.MaxInt)
	}
	var found []Location
	for _, entry := range entries {
		found = append(found, Location{entry.URL})
	}
	return found, err
}

// ListAhead takes files that are about to be opened. Where many lie together in a store that
// can list, it lists those. It gives up where that is not allowed, or would save few requests.
func (c *Client) ListAhead(ctx context.Context, locations []Location) {
	// The directory above them all may hold much else, so it gets fewer pages than one of their own.
	const filesForEachPageAbove, filesForEachPage = 250, 25
	for store, paths := range c.groupUnlisted(locations, Location.root) {
		start := sharedStart(slices.Min(paths), slices.Max(paths))
		above := start[:strings.LastIndexByte(start, '/')+1]
		isInSubdirectory := func(path string) bool { return strings.Contains(path[len(above):], "/") }
		if slices.ContainsFunc(paths, isInSubdirectory) {
			c.tryListing(ctx, store, above, 2+len(paths)/filesForEachPageAbove)
		}
	}
	for dir, paths := range c.groupUnlisted(locations, Location.Dir) {
		c.tryListing(ctx, dir, sharedStart(slices.Min(paths), slices.Max(paths)), len(paths)/filesForEachPage)
	}
}

// groupUnlisted returns the paths that no listing has described, in those groups that are worth one.
func (c *Client) groupUnlisted(locations []Location, groupOf func(Location) Location) map[Location][]string {
	groups := map[Location][]string{}
	for _, l := range locations {
		if l.IsLocal() || !l.CanList() {
			continue
		}
		if _, isKnown, _ := c.hostOf(l).listings.lookUp(l.url); !isKnown {
			groups[groupOf(l)] = append(groups[groupOf(l)], l.url.Path)
		}
	}
	maps.DeleteFunc(groups, func(_ Location, paths []string) bool { return len(paths) < minToList })
	return groups
}

// tryListing lists the paths in a store that start in a given way. If it fails, each file is asked for by itself.
func (c *Client) tryListing(ctx context.Context, store Location, start string, pages int) {
	store.url.Path = start
	b, h, err := c.backendFor(ctx, store)
	if err == nil && !h.listings.isDistrusted() {
		_, _ = h.list(ctx, b, store.url, pages)
	}
}

func (l *listings) isDistrusted() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.trust == distrusted
}

// sharedStart does not end within a character.
func sharedStart(a, b string) string {
	for i, r := range a {
		if !strings.HasPrefix(b[i:], string(r)) {
			return a[:i]
		}
	}
	return a
}

// ForgetListings frees what List and ListAhead have remembered.
func (c *Client) ForgetListings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hosts {
		h.listings.forget()
	}
}
