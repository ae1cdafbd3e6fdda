package shardset

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"shardfs/cache"
)

// This file finds the archives that have been split into parts, as by split or 7-Zip.

// partSuffix matches what follows an archive's name in that of a part: .aa, .001, .part01,
// _part-aa, .part1of3 and the like.
var partSuffix = regexp.MustCompile(`^([._-]?(?:(?i:part)[._-]?)?)([a-z]{2,8}|\d{1,6})((?:[-_]?of[-_]?(\d{1,6}))?)$`)

// A partName is a file name cut into its pieces: train.tar.gz, .part, 01 and -of-12.
type partName struct {
	archive, marker, counter, tail string
	count                          int // of all parts, or 0 if the name does not say
}

// parsePart reports false for a name that cannot be a part's.
func parsePart(name string) (partName, bool) {
	if IsShardName(name) || isSidecar(name) || isCompanion(name) {
		return partName{}, false
	}
	const longestSuffix = 32
	for end := len(name) - 1; end > max(len(name)-longestSuffix, 0); end-- {
		// train.tar.zaaa is a part of train.tar, and not of a train.tar.Z.
		if extension(name[:end]) == "" || strings.HasSuffix(name[:end], ".z") {
			continue
		}
		m := partSuffix.FindStringSubmatch(name[end:])
		if m != nil {
			count, _ := strconv.Atoi(m[4]) // 0 if there is none
			return partName{name[:end], m[1], m[2], m[3], count}, true
		}
	}
	return partName{}, false
}

func isNumber(counter string) bool { return digits(counter) > 0 }

// isFirst reports whether a series may start with a counter.
func isFirst(counter string) bool {
	if isNumber(counter) {
		return slices.Contains([]string{"", "1"}, strings.TrimLeft(counter, "0"))
	}
	return strings.Trim(counter, "a") == ""
}

// successors returns the counters that may come next. The second is that of GNU split,
// which goes on from yz to zaaa, and from 89 to 9000.
func successors(counter string) []string {
	low, high := byte('a'), byte('z')
	if isNumber(counter) {
		low, high = '0', '9'
	}
	next := []byte(counter)
	i := len(next) - 1
	for i >= 0 && next[i] == high {
		next[i] = low
		i--
	}
	if i < 0 && low == '0' {
		return []string{"1" + string(next)}
	}
	if i < 0 {
		return nil
	}
	next[i]++
	if i < len(next)-1 && strings.Trim(string(next[:i+1]), string(high)) == "" {
		return []string{string(next), string(next) + string(low) + string(low)}
	}
	return []string{string(next)}
}

// A partSeries is the files of one directory that may be the parts of one archive.
type partSeries struct {
	dir      cache.Location
	name     partName // without a counter
	files    map[string]cache.Location
	counters []string // the keys of files, in order
}

func (s *partSeries) location(counter string) cache.Location {
	l, found := s.files[counter]
	if found {
		return l
	}
	return s.dir.Join(s.name.archive + s.name.marker + counter + s.name.tail)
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
		// Letters of another width are another ending, such as .orig, unless split has widened them.
		width := 0
		if !isNumber(counter) {
			width = len(counter) - 2*(len(counter)-len(strings.TrimLeft(counter, "z")))
			if width < 2 {
				width = len(counter)
			}
		}
		key := fmt.Sprint(l.Dir(), name, width)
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
	}
	return all, rest
}

// isPlausible tells a series of letters from an ending such as .bak or .gpg.
func (s *partSeries) isPlausible() bool {
	first := s.counters[0]
	if isNumber(first) || isFirst(first[:len(first)-1]) || strings.Contains(strings.ToLower(s.name.marker), "part") {
		return true
	}
	return len(s.counters) > 1 && slices.Contains(successors(first), s.counters[1])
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
		found, err := r.shardsOf(s, isShard[s.archive().String()])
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
		// After train.tar.gy comes train.tar.gz.
		if len(isPart) == 0 || !isPart[l.String()] {
			shards = append(shards, Shard{Location: l})
		}
	}
	return shards, nil
}

// shardsOf returns one shard for a series, one for each of its files, or none. hasArchive
// says that the whole archive is among the shards as well.
func (r *resolver) shardsOf(s *partSeries, hasArchive bool) (shards []Shard, err error) {
	separate := !s.isPlausible()
	if !separate {
		separate, err = r.areWhole(s)
		if err != nil {
			return nil, err
		}
	}
	if !separate && !hasArchive {
		shard, err := r.joined(s)
		return []Shard{shard}, err
	}
	// Beside the archive itself they are its parts, or copies such as wget's train.tar.1.
	searchTakes := !hasArchive && s.isPlausible() && isFirst(s.counters[0])
	for _, counter := range s.counters {
		l := s.files[counter]
		switch {
		case separate && (searchTakes || !r.guessed[l.String()]):
			shards = append(shards, Shard{Location: l})
		case hasArchive && s.isPlausible():
			r.copies = append(r.copies, l)
		case s.name.marker != "":
			r.unread = append(r.unread, l)
		}
	}
	return shards, nil
}

// areWhole reports whether each file of a series is an archive of its own.
func (r *resolver) areWhole(s *partSeries) (bool, error) {
	const enough = 4
	counters := s.counters[:min(len(s.counters), enough)]
	if len(counters) == 1 {
		next, found, err := r.after(s, counters[0])
		if err != nil {
			return false, err
		}
		if found {
			counters = []string{counters[0], next}
		}
	}
	for i, counter := range counters {
		ends, err := r.readEnds(s.location(counter))
		switch {
		case isAbsent(err) && i > 0:
			continue // it is reported when the shards are opened
		case err != nil:
			return false, fmt.Errorf("shard %s: %w", s.location(counter), err)
		case len(counters) == 1 && !ends.startsTar() && ends.startsArchive():
			// Only a scan can tell whether a stream is whole. A user who names it may know.
			return !isFirst(counter) || !r.guessed[s.location(counter).String()], nil
		case !ends.startsArchive():
			return false, nil
		case ends.startsTar() && !ends.endsTar() && (i < len(counters)-1 || i == 0):
			return false, nil
		}
	}
	return true, nil
}

// has asks the storage about a part that was not named or listed.
func (r *resolver) has(s *partSeries, counter string) (bool, error) {
	_, found := s.files[counter]
	if found {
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

// after returns the counter that follows another, and whether there is such a part.
func (r *resolver) after(s *partSeries, counter string) (next string, found bool, err error) {
	candidates := successors(counter)
	for _, next := range candidates {
		found, err := r.has(s, next)
		if found || err != nil {
			return next, found, err
		}
	}
	if len(candidates) == 0 {
		return "", false, nil
	}
	return candidates[0], false, nil
}

// first returns the counter that a series starts with, whether that part is there or not.
func (r *resolver) first(s *partSeries) (string, error) {
	lowest := s.counters[0]
	if !isNumber(lowest) {
		return strings.Repeat("a", len(lowest)), nil
	}
	width := 1
	if lowest[0] == '0' {
		width = len(lowest)
	}
	zero, one := fmt.Sprintf("%0*d", width, 0), fmt.Sprintf("%0*d", width, 1)
	found, err := r.has(s, zero)
	if found || err != nil {
		return zero, err
	}
	ends, err := r.readEnds(s.location(one))
	if err == nil && !ends.startsArchive() {
		return zero, nil
	}
	return one, nil // any error is reported when the shards are opened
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
