package shardset

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"shardfs/cache"
)

// This file decides what a search does with the files that are not plainly named as shards.

var (
	// likelyRecord matches train.record, data_tfrecord_eval.gz, a.tfrecord.zlib and the like.
	likelyRecord = regexp.MustCompile(`(?i)(tfrec[^/.]*|\.records?|\.records?-\d+|(^|/)[^/.]+-\d+-of-\d+|records?-\d+-of-\d+)` +
		`(\.(gz|gzip|zst|zstd|zz|zlib))?$`)

	// otherArchive matches the archives and tables of samples that cannot be mounted.
	otherArchive = regexp.MustCompile(`(?i)\.(zip|z\d\d|7z|rar|cpio|sqsh|squashfs|parquet|arrow)([._-]?(part[._-]?)?(a[a-z]|\d+))?$`)

	// companion matches the files that say something about an archive of the same name.
	companion = regexp.MustCompile(`(?i)\.(sig|asc|sum|crc|lock|sha\d*(sum)?|md5sum|meta|metadata|torrent|dvc|gzi|npy|pkl)$`)

	// firstOfSeries matches the names that the first part of any file may have: xaa, data.000, data-00.part.
	firstOfSeries = regexp.MustCompile(`(?i)(aa|[._-]a|[._-]0*[01]|[a-z]0+[01]|` + partWord + `[01a])` +
		`([-_]?of[-_]?\d+)?(\.(` + partWord + `|bin|dat|gz|zst))?$`)

	// contentHash matches the names under which download caches keep files that have a proper name elsewhere.
	contentHash = regexp.MustCompile(`^[0-9a-f]{32,}$`)
)

func isCompanion(name string) bool { return companion.MatchString(name) }

// searchTakes reports whether a search takes a file. Where that is a guess from the name,
// Resolve checks it once all files are known.
func (r *resolver) searchTakes(l cache.Location) bool {
	name := path.Base(l.Path())
	if IsShardName(name) {
		return true
	}
	_, isPart := parsePart(name)
	if isPart || likelyRecord.MatchString(name) {
		r.guessed[l.String()] = true
		return true
	}
	r.passOver(l)
	return false
}

// noteNamed records that a file was asked for by its name, or by a glob that matches its name.
func (r *resolver) noteNamed(l cache.Location) {
	if !IsShardName(l.Path()) {
		r.named[l.String()] = true
	}
}

// isGuess reports whether a file was taken only because its name suggests a shard or a part.
func (r *resolver) isGuess(l cache.Location) bool {
	return r.guessed[l.String()] && !r.named[l.String()]
}

// passOver notes a file that is left out, if it may hold samples.
func (r *resolver) passOver(l cache.Location) {
	name := path.Base(l.Path())
	isAboutShard := isCompanion(name) || isSidecar(name) && !strings.HasSuffix(name, ".tmp")
	switch {
	case otherArchive.MatchString(name):
		r.unread = append(r.unread, l)
	case isAboutShard:
	case upToExtension(name) != "":
		r.strays = append(r.strays, l)
	case firstOfSeries.MatchString(name) && !contentHash.MatchString(name):
		r.firstParts = append(r.firstParts, l)
	}
}

// withoutFalseRecords drops the files that were guessed to be TFRecords and are none, such
// as a script named make_tfrecords. One file stands for all that differ only in numbers.
func (r *resolver) withoutFalseRecords(shards []Shard) ([]Shard, error) {
	isRecord := map[string]bool{}
	kept := shards[:0]
	for _, s := range shards {
		l := s.Location
		if len(r.guessed) == 0 || !r.isGuess(l) || !likelyRecord.MatchString(l.Path()) || isRecord[series(l)] {
			kept = append(kept, s)
			continue
		}
		content, err := r.readContent(l)
		if err != nil && !l.IsLocal() && !errors.Is(err, errUndecodable) && !isAbsent(err) {
			return nil, fmt.Errorf("shard %s: %w", l, err) // the store is failing
		}
		if err != nil || len(content.head) > 0 && !content.startsRecord() && !content.startsTar() {
			r.unread = append(r.unread, l)
			continue
		}
		isRecord[series(l)] = len(content.head) > 0
		kept = append(kept, s)
	}
	return kept, nil
}

// withoutStrayRecords drops the TFRecord files that a search has found beside tars.
// They are most often the same samples again.
func (r *resolver) withoutStrayRecords(all []Shard) []Shard {
	isFound := func(s Shard) bool { return r.bySearch[s.firstFile().String()] }
	isStray := func(s Shard) bool { return isFound(s) && isRecordName(s.Location.Path()) }
	if !slices.ContainsFunc(all, isStray) || !slices.ContainsFunc(all, func(s Shard) bool { return isFound(s) && !isStray(s) }) {
		return all
	}
	// A tar with a name such as old.tar.001 does not displace files that are plainly named as TFRecords.
	isPlainlyNamed := func(s Shard) bool { return isFound(s) && s.Parts == nil && IsShardName(s.Location.Path()) }
	hasPlainTar := slices.ContainsFunc(all, func(s Shard) bool { return isPlainlyNamed(s) && !isStray(s) })
	hasPlainRecord := slices.ContainsFunc(all, func(s Shard) bool { return isPlainlyNamed(s) && isStray(s) })
	if hasPlainRecord && !hasPlainTar {
		return r.without(all, func(s Shard) bool { return isFound(s) && !isStray(s) }, "tars", "TFRecord")
	}
	return r.without(all, isStray, "TFRecords", "tar")
}

// without drops the shards of one format, and warns that they lie beside those of another.
func (r *resolver) without(all []Shard, isStray func(Shard) bool, strayFormat, keptFormat string) []Shard {
	example := all[slices.IndexFunc(all, isStray)].Location
	before := len(all)
	all = slices.DeleteFunc(all, isStray)
	r.log.Warn(fmt.Sprintf("%d files with the names of %s (first: %s) lie beside %s shards and are left out; "+
		"to mount them, name them with a glob",
		before-len(all), strayFormat, example, keptFormat))
	return all
}

func isRecordName(name string) bool {
	part, isPart := parsePart(path.Base(name))
	if isPart {
		name = part.archive
	}
	ext := strings.ToLower(extension(name))
	return strings.HasPrefix(ext, ".tfrec") || ext == "" && (IsShardName(name) || likelyRecord.MatchString(name))
}

// warnOfOthers tells of the files that a search has passed over and that may hold samples.
func (r *resolver) warnOfOthers(shards []Shard) {
	// What a search has passed over may have been named as well.
	isNamedShard := map[string]bool{}
	for _, s := range shards {
		if len(r.named) > 0 && r.named[s.Location.String()] {
			isNamedShard[s.Location.String()] = true
		}
	}
	isMounted := func(l cache.Location) bool { return isNamedShard[l.String()] }
	r.strays = slices.DeleteFunc(r.strays, isMounted)
	r.firstParts = slices.DeleteFunc(r.firstParts, isMounted)
	if len(r.unread) > 0 {
		stems := map[string]bool{}
		for _, s := range shards {
			name := s.Location.String()
			stems[strings.TrimSuffix(name, extension(name))] = true
		}
		// img2dataset writes the metadata of 00000.tar to 00000.parquet.
		r.unread = slices.DeleteFunc(r.unread, func(l cache.Location) bool {
			stem, isParquet := strings.CutSuffix(l.String(), ".parquet")
			return isParquet && stems[stem]
		})
	}
	r.warnOfLeftOut(r.unread, "in no format that shardfs reads", "if samples are in there, extract them and run shardfs pack")
	r.warnOfLeftOut(r.copies, "named like a part or a copy of a shard that is there whole", "check that the whole one is complete")
	r.warnOfLeftOut(r.strays, "named like a shard with an unknown ending",
		"if samples are in there, name the file itself, or join its parts with cat")
	r.warnOfLeftOut(r.archiveStarts(), "the start of an archive under a name that is not a shard's",
		"if samples are in there, name the file itself, or join its parts with cat")
}

// archiveStarts returns those of firstParts that start like an archive. One file stands for all
// that differ only in numbers.
func (r *resolver) archiveStarts() (found []cache.Location) {
	const maxReads = 256
	seen := map[string]bool{}
	for _, l := range r.firstParts {
		if seen[series(l)] || len(seen) == maxReads {
			continue
		}
		seen[series(l)] = true
		content, err := r.readContent(l)
		if errors.Is(err, errUndecodable) || content.startsArchive() || content.startsWithAny(otherStreamStarts) {
			found = append(found, l)
		}
	}
	return found
}

func (r *resolver) warnOfLeftOut(files []cache.Location, why, remedy string) {
	switch {
	case len(files) == 1:
		r.log.Warn(fmt.Sprintf("%s is %s, and is left out; %s", files[0], why, remedy))
	case len(files) > 1:
		r.log.Warn(fmt.Sprintf("%d files are %s, and are left out (first: %s); %s", len(files), why, files[0], remedy))
	}
}

// noShards explains a search that has found none.
func (r *resolver) noShards() error {
	if len(r.unread) > 0 {
		return fmt.Errorf("%w, and shardfs cannot read %s", errNoShards, r.unread[len(r.unread)-1])
	}
	leftOut := slices.Concat(r.strays, r.archiveStarts())
	if len(leftOut) > 0 {
		return fmt.Errorf("%w; if %s is a shard, name the file itself, or join its parts with cat", errNoShards, leftOut[len(leftOut)-1])
	}
	return errNoShards
}
