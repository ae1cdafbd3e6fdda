package shardset

import (
	"fmt"
	"slices"
)

// This file decides what the files of a series are, from their names and from their ends.

type seriesKind int

const (
	splitArchive   seriesKind = iota // the parts of one archive, of which some may be missing
	wholeArchives                    // each file is an archive of its own
	unrelatedFiles                   // such as 1.tar.bak; each is a shard only if it was named
)

// classify errs towards unrelatedFiles for what a search has found, so that a stray file
// gets a warning and does not refuse the mount.
func (r *resolver) classify(s *partSeries) (seriesKind, error) {
	if s.name.isVague() && !r.startsWithTar(s) {
		return unrelatedFiles, nil
	}
	const enough = 4
	sample := slices.Clone(s.counters[:min(len(s.counters), enough)])
	if len(sample) > 1 {
		return r.classifySeveral(s, sample)
	}
	next, found, err := r.after(s, sample[0])
	if found {
		return r.classifySeveral(s, append(sample, next))
	}
	if r.isGuess(s.location(sample[0])) {
		return r.classifyOneFound(s), nil
	}
	if err != nil {
		return unrelatedFiles, err
	}
	return r.classifyOneNamed(s)
}

// startsWithTar reports whether the first part is the start of a tar, plain or compressed.
func (r *resolver) startsWithTar(s *partSeries) bool {
	first, err := r.first(s)
	if err != nil {
		return false
	}
	content, err := r.readContent(s.location(first))
	return err == nil && content.startsTar()
}

// classifyOneFound is for a file that a search has found with no other part beside it.
func (r *resolver) classifyOneFound(s *partSeries) seriesKind {
	counter := s.counters[0]
	isPlainlyPart := len(counter) > 1 || s.name.saysPart() // unlike 1.tar.1
	isEarly := isFirst(counter) || isSecond(counter)
	if s.name.count == 0 && (!isPlainlyPart || !isEarly) {
		return unrelatedFiles
	}
	ends, err := r.readEnds(s.location(counter))
	switch {
	case err != nil:
		return unrelatedFiles
	case ends.endsTar():
		return wholeArchives
	case ends.startsArchive() && isFirst(counter):
		return splitArchive // the scan tells whether later parts are missing
	case !ends.startsArchive() && !isFirst(counter):
		return splitArchive // earlier parts are missing
	}
	return unrelatedFiles
}

// classifyOneNamed is for a file that was named, and that no part follows.
func (r *resolver) classifyOneNamed(s *partSeries) (seriesKind, error) {
	counter := s.counters[0]
	if r.startsArchive(s.location(counter)) {
		return wholeArchives, nil
	}
	first, err := r.firstPresent(s, firstCounters(counter))
	isLastPart := first != "" && first != counter
	lacksFirstPart := isSecond(counter) && !isFirst(counter)
	if isLastPart || lacksFirstPart {
		return splitArchive, err
	}
	return unrelatedFiles, err
}

// classifySeveral looks at a sample of the counters, from the lowest on.
func (r *resolver) classifySeveral(s *partSeries, sample []string) (seriesKind, error) {
	areTars := false
	allEndAsTars := true
	for i, counter := range sample {
		ends, err := r.readEnds(s.location(counter))
		switch {
		case isAbsent(err) && i > 0:
			continue // it is reported when the shards are opened
		case err != nil:
			return unrelatedFiles, fmt.Errorf("shard %s: %w", s.location(counter), err)
		case len(ends.head) == 0:
			continue // it could be an empty shard as well as an empty part
		case !ends.startsArchive():
			return splitArchive, nil
		}
		areTars = areTars || ends.startsTar()
		allEndAsTars = allEndAsTars && ends.endsTar()
	}
	switch {
	case allEndAsTars:
		return wholeArchives, nil
	case s.mayBeDownloads() && r.isGuess(s.location(sample[0])):
		return unrelatedFiles, nil
	case areTars:
		return r.classifyTars(s)
	}
	return wholeArchives, nil
}

// mayBeDownloads reports whether the names are those that wget gives to repeated
// downloads, which are often incomplete: train.tar.1, train.tar.2 and so on.
func (s *partSeries) mayBeDownloads() bool {
	lowest := s.counters[0]
	return s.name.marker == "." && s.name.tail == "" && isNumber(lowest) && lowest[0] != '0'
}

// classifyTars is for files that start with a tar header, and of which some have no end marker.
// They are one tar that was cut between members if the last has the marker and the first has not.
func (r *resolver) classifyTars(s *partSeries) (seriesKind, error) {
	first, err := r.first(s)
	if err != nil {
		return unrelatedFiles, err
	}
	last, err := r.last(s)
	if err != nil {
		return unrelatedFiles, err
	}
	// An error in these reads is reported when the shards are opened.
	firstEnds, _ := r.readEnds(s.location(first))
	lastEnds, _ := r.readEnds(s.location(last))
	if !lastEnds.startsTar() || lastEnds.endsTar() && !firstEnds.endsTar() {
		return splitArchive, nil
	}
	return wholeArchives, nil
}
