package shardset

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"shardfs/cache"
)

// This file finds the archives that have been split into parts, and lists the parts of each.

// A partSeries is the files of one directory that may be the parts of one archive.
type partSeries struct {
	dir      cache.Location
	name     partName // without a counter
	files    map[string]cache.Location
	counters []string // the keys of files in order, but for the outliers
	outliers []string // the keys that lie far from all others, as ok does beside aa and ab
}

func (s *partSeries) location(counter string) cache.Location {
	l, found := s.files[counter]
	if found {
		return l
	}
	return s.dir.Join(s.name.with(counter))
}

func (s *partSeries) archive() cache.Location { return s.dir.Join(s.name.archive) }

// groupParts sorts the files that are named as parts into series, and returns the rest.
func groupParts(files []cache.Location) (all []*partSeries, rest []cache.Location) {
	byKey := map[string]*partSeries{}
	for _, l := range files {
		name, ok := parsePart(path.Base(l.Path()))
		if !ok {
			rest = append(rest, l)
			continue
		}
		counter := name.counter
		name.counter = ""
		// Letters of another width or case are another ending, such as .orig.
		style := "digits"
		if !isNumber(counter) {
			style = firstCounters(counter)[0]
		}
		key := fmt.Sprint(l.Dir(), name, style)
		if byKey[key] == nil {
			byKey[key] = &partSeries{dir: l.Dir(), name: name, files: map[string]cache.Location{}}
			all = append(all, byKey[key])
		}
		s := byKey[key]
		_, repeated := s.files[counter]
		if !repeated {
			s.files[counter] = l
			s.counters = append(s.counters, counter)
		}
	}
	for _, s := range all {
		slices.SortFunc(s.counters, CompareNatural)
		s.setOutliersAside()
	}
	return all, rest
}

// setOutliersAside keeps the counters that come soon after another, or right before one. If an
// outlier is a part after all, then parts before it are missing, and the scan finds the archive cut short.
func (s *partSeries) setOutliersAside() {
	const soon = 3 // steps
	kept := []string{s.counters[0]}
	for _, counter := range s.counters[1:] {
		hasSuccessor := slices.ContainsFunc(successors(counter), s.includes)
		if hasSuccessor || follows(kept[len(kept)-1], counter, soon) {
			kept = append(kept, counter)
		} else {
			s.outliers = append(s.outliers, counter)
		}
	}
	s.counters = kept
}

func (s *partSeries) includes(counter string) bool {
	_, found := s.files[counter]
	return found
}

// joinParts returns the shards that some files are, with the parts of each split archive as one.
func (r *resolver) joinParts(files []cache.Location) ([]Shard, error) {
	all, rest := groupParts(files)
	isShard := map[string]bool{}
	if len(all) > 0 {
		for _, l := range rest {
			isShard[l.String()] = true
		}
	}
	var shards []Shard
	isPart := map[string]bool{}
	for _, s := range all {
		kind, err := r.classify(s)
		if err != nil {
			return nil, err
		}
		if kind == splitArchive && s.name.isVague() && anyBelow(s.archive(), files) {
			kind = unrelatedFiles // train_part_aa cannot be called train beside a directory of that name
		}
		found, err := r.shardsOf(s, kind, isShard[s.archive().String()])
		if err != nil {
			return nil, err
		}
		for _, shard := range found {
			for _, part := range shard.Parts {
				isPart[part.String()] = true
				isShard[shard.Location.String()] = true
			}
		}
		shards = append(shards, found...)
	}
	for _, l := range rest {
		shards = append(shards, Shard{Location: l})
	}
	if len(isPart) == 0 {
		return shards, nil
	}
	// A part may have been taken for something else: after train.tar.gy comes train.tar.gz.
	isJoined := func(l cache.Location) bool { return isPart[l.String()] }
	r.strays = slices.DeleteFunc(r.strays, isJoined)
	r.copies = slices.DeleteFunc(r.copies, isJoined)
	return slices.DeleteFunc(shards, func(s Shard) bool { return s.Parts == nil && isJoined(s.Location) }), nil
}

func anyBelow(dir cache.Location, files []cache.Location) bool {
	start := startBelow(dir)
	return slices.ContainsFunc(files, func(l cache.Location) bool { return strings.HasPrefix(l.String(), start) })
}

// shardsOf returns one shard for a series, one for each of its files, or none. hasArchive
// says that the whole archive is among the shards as well.
func (r *resolver) shardsOf(s *partSeries, kind seriesKind, hasArchive bool) ([]Shard, error) {
	var shards []Shard
	if kind == splitArchive && !hasArchive {
		shard, err := r.joined(s)
		if err != nil {
			return nil, err
		}
		shards = append(shards, shard)
	}
	searchTakes := kind == wholeArchives && !hasArchive && !s.name.isVague() && isFirst(s.counters[0])
	for _, counter := range s.counters {
		l := s.files[counter]
		switch {
		case searchTakes, kind != splitArchive && !r.isGuess(l):
			shards = append(shards, Shard{Location: l})
		case hasArchive && (kind != unrelatedFiles || isNumber(counter)):
			r.copies = append(r.copies, l) // its parts, or copies such as wget's train.tar.1
		case kind != splitArchive:
			r.passOver(l)
		}
	}
	for _, counter := range s.outliers {
		l := s.files[counter]
		mayBeShard := searchTakes || !r.isGuess(l)
		if mayBeShard && r.startsArchive(l) || kind != splitArchive && !r.isGuess(l) {
			shards = append(shards, Shard{Location: l})
		} else {
			r.passOver(l)
		}
	}
	return shards, nil
}

// has asks the storage about a part that was not named or listed.
func (r *resolver) has(s *partSeries, counter string) (bool, error) {
	if s.includes(counter) {
		return true, nil
	}
	file, err := r.open(s.location(counter))
	if isAbsent(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("shard %s: %w", s.location(counter), err)
	}
	return true, file.Close()
}

// firstPresent returns the first of some counters that has a part, or "".
func (r *resolver) firstPresent(s *partSeries, counters []string) (string, error) {
	for _, counter := range counters {
		found, err := r.has(s, counter)
		if found || err != nil {
			return counter, err
		}
	}
	return "", nil
}

// after returns the counter that follows another, and whether there is such a part.
func (r *resolver) after(s *partSeries, counter string) (next string, found bool, err error) {
	candidates := successors(counter)
	next, err = r.firstPresent(s, candidates)
	if next != "" || len(candidates) == 0 {
		return next, next != "" && err == nil, err
	}
	return candidates[0], false, nil
}

// first returns the counter that a series starts with, whether that part is there or not.
func (r *resolver) first(s *partSeries) (string, error) {
	candidates := firstCounters(s.counters[0])
	first, err := r.firstPresent(s, candidates)
	if err != nil {
		return "", err
	}
	if first == "" {
		return candidates[len(candidates)-1], nil
	}
	if isNumber(first) && first != candidates[0] && !r.startsArchive(s.location(first)) {
		return candidates[0], nil // part 1 is there, but part 0 is missing
	}
	return first, nil
}

// last returns the counter of the last part, which need not have been named or listed.
func (r *resolver) last(s *partSeries) (string, error) {
	last := s.counters[len(s.counters)-1]
	for {
		next, found, err := r.after(s, last)
		if !found {
			return last, err
		}
		last = next
	}
}

// joined lists a series from its start for as long as it goes on. If a part is missing,
// the list ends with that one, so that opening the shard names it.
func (r *resolver) joined(s *partSeries) (Shard, error) {
	shard := Shard{Location: s.archive()}
	counter, err := r.first(s)
	if err != nil {
		return shard, err
	}
	found, err := r.has(s, counter)
	last := s.counters[len(s.counters)-1]
	for found {
		shard.Parts = append(shard.Parts, s.location(counter))
		counter, found, err = r.after(s, counter)
	}
	switch {
	case err != nil || counter == "":
	case CompareNatural(counter, last) <= 0 || len(shard.Parts) < s.name.count:
		shard.Parts = append(shard.Parts, s.location(counter))
	case s.name.count == 0:
		shard.NextPart = path.Base(s.location(counter).Path())
	}
	return shard, err
}

// splitAmong returns the series among some files that an archive has been split into, or nil.
func (r *resolver) splitAmong(archive cache.Location, files []cache.Location) (*partSeries, error) {
	all, _ := groupParts(files)
	for _, s := range all {
		if s.archive().String() != archive.String() {
			continue
		}
		for _, l := range s.files {
			r.guessed[l.String()] = true
		}
		kind, err := r.classify(s)
		if kind == splitArchive || err != nil {
			return s, err
		}
	}
	return nil, nil
}
