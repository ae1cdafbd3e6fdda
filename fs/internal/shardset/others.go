package shardset

import (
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
		`(\.(gz|zst|zz|zlib))?$`)

	// otherArchive matches the archives and tables of samples that cannot be mounted.
	otherArchive = regexp.MustCompile(`(?i)\.(zip|z\d\d|7z|rar|cpio|sqsh|squashfs|parquet|arrow)([._-]?(part[._-]?)?(a[a-z]|\d+))?$`)

	// companion matches the files that say something about an archive of the same name.
	companion = regexp.MustCompile(`(?i)\.(sig|asc|sum|crc|lock|sha\d*(sum)?|md5sum|meta|metadata|torrent|dvc|gzi|npy|pkl)$`)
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
	if otherArchive.MatchString(name) {
		r.unread = append(r.unread, l)
	}
	return false
}

// withoutFalseRecords drops the files that were guessed to be TFRecords and are none, such
// as a script named make_tfrecords. One file stands for all that differ only in numbers.
func (r *resolver) withoutFalseRecords(shards []Shard) ([]Shard, error) {
	isRecord := map[string]bool{}
	kept := shards[:0]
	for _, s := range shards {
		l := s.Location
		if len(r.guessed) == 0 || !r.guessed[l.String()] || !likelyRecord.MatchString(l.Path()) || isRecord[series(l)] {
			kept = append(kept, s)
			continue
		}
		ends, err := r.readEnds(l)
		if err != nil {
			return nil, fmt.Errorf("shard %s: %w", l, err)
		}
		if len(ends.head) > 0 && !ends.startsArchive() {
			r.unread = append(r.unread, l)
			continue
		}
		isRecord[series(l)] = true
		kept = append(kept, s)
	}
	return kept, nil
}

// withoutStrayRecords drops the TFRecord files that a search has found beside tars.
// They are most often the same samples again.
func (r *resolver) withoutStrayRecords(all []Shard) []Shard {
	isFound := func(s Shard) bool { return r.bySearch[append(s.Parts, s.Location)[0].String()] }
	isStray := func(s Shard) bool { return isFound(s) && isRecordName(s.Location.Path()) }
	first := slices.IndexFunc(all, isStray)
	if first < 0 || !slices.ContainsFunc(all, func(s Shard) bool { return isFound(s) && !isStray(s) }) {
		return all
	}
	example := all[first].Location
	before := len(all)
	all = slices.DeleteFunc(all, isStray)
	r.log.Warn(fmt.Sprintf("%d files that are named as TFRecords are (first: %s) lie beside tar shards and are left out; "+
		"to mount them, name them with a glob",
		before-len(all), example))
	return all
}

func isRecordName(name string) bool {
	ext := strings.ToLower(extension(name))
	return strings.HasPrefix(ext, ".tfrec") || ext == "" && (IsShardName(name) || likelyRecord.MatchString(name))
}

// warnOfOthers tells of the files that a search has passed over and that may hold samples.
func (r *resolver) warnOfOthers(shards []Shard) {
	if len(r.unread) > 0 {
		stems := map[string]bool{}
		for _, s := range shards {
			name := path.Base(s.Location.Path())
			stems[strings.TrimSuffix(name, extension(name))] = true
		}
		// img2dataset writes the metadata of 00000.tar to 00000.parquet.
		r.unread = slices.DeleteFunc(r.unread, func(l cache.Location) bool {
			stem, isParquet := strings.CutSuffix(path.Base(l.Path()), ".parquet")
			return isParquet && stems[stem]
		})
	}
	r.warnOfLeftOut(r.unread, "in no format that shardfs reads", "if samples are in there, extract them and run shardfs pack")
	r.warnOfLeftOut(r.copies, "named like a part or a copy of a shard that is there whole", "check that the whole one is complete")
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
	return errNoShards
}
