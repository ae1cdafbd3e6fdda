package shardset

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file reads the names that split and 7-Zip give to the parts of an archive.

const partWord = `(?i:part|chunk|split|segment|piece)`

var (
	// partSuffix matches what follows an archive's name in that of a part: .aa, .001, .part01,
	// _part-aa, .part1of3, .00.part and the like.
	partSuffix = regexp.MustCompile(`^([._-]?(?:` + partWord + `[._-]?)?)` + // the marker
		`([a-z]{1,12}|[A-Z]{1,12}|\d{1,6})` + // the counter
		`((?:[-_]?of[-_]?(\d{1,6}))?(?:[._-]` + partWord + `|\.bin)?)$`) // the tail

	compressorSuffix = regexp.MustCompile(`(?i)\.(gz|gzip|zst|zstd|zz|zlib)$`)
)

// A partName is a file name cut into its pieces: train.tar.gz, .part, 01 and -of-12.
type partName struct {
	archive, marker, counter, tail string
	count                          int // of all parts, or 0 if the name does not say
}

// with returns the name of the part that has another counter.
func (p partName) with(counter string) string { return p.archive + p.marker + counter + p.tail }

// isVague reports whether the name leaves open what the archive is, as train.gz.aa and train_part_aa do.
func (p partName) isVague() bool { return extension(p.archive) == "" }

// saysPart reports whether the marker has a word such as "part" in it.
func (p partName) saysPart() bool { return len(p.marker) > 1 }

// parsePart reports false for a name that cannot be a part's.
func parsePart(name string) (partName, bool) {
	if IsShardName(name) || isSidecar(name) || isCompanion(name) {
		return partName{}, false
	}
	const longestSuffix = 32
	for end := len(name) - 1; end > max(len(name)-longestSuffix, 0); end-- {
		part, ok := parsePartAt(name, end)
		if ok {
			return part, !compressorSuffix.MatchString(name)
		}
	}
	return partName{}, false
}

// parsePartAt tries name[:end] as the name of the archive.
func parsePartAt(name string, end int) (partName, bool) {
	archive := name[:end]
	ext := extension(archive)
	if ext == "" && !strings.ContainsRune("._-", rune(name[end])) {
		return partName{}, false
	}
	if strings.EqualFold(ext, ".tar.Z") {
		return partName{}, false // train.tar.zaaa is a part of train.tar
	}
	m := partSuffix.FindStringSubmatch(name[end:])
	if m == nil {
		return partName{}, false
	}
	count, _ := strconv.Atoi(m[4]) // 0 if there is none
	part := partName{archive, m[1], m[2], m[3], count}
	if part.isVague() {
		return part, (part.saysPart() || compressorSuffix.MatchString(archive)) && !likelyRecord.MatchString(name)
	}
	// train.tar.gza is a part of train.tar too.
	return part, part.marker != "" || len(part.counter) > 1 || isNumber(part.counter)
}

// archiveIn returns the name of the archive that a file seems to be a part or a copy of, or "".
// That is train.tar.gz for both train.tar.gz.aa and train.tar.gz.gpg.
func archiveIn(name string) string {
	part, isPart := parsePart(name)
	if isPart {
		return part.archive
	}
	return upToExtension(name)
}

// upToExtension returns the longest start of a name that ends in a shard's extension and is not
// followed by a letter, or "". So notes.target has none.
func upToExtension(name string) string {
	for end := len(name) - 1; end > 0; end-- {
		if !isLetter(name[end]) && extension(name[:end]) != "" {
			return name[:end]
		}
	}
	return ""
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func isNumber(counter string) bool { return digits(counter) > 0 }

// alphabet returns the lowest and the highest character that a counter's series uses.
func alphabet(counter string) (low, high byte) {
	switch {
	case isNumber(counter):
		return '0', '9'
	case counter[0] <= 'Z':
		return 'A', 'Z'
	}
	return 'a', 'z'
}

// firstCounters returns the counters that the series of a counter may start with, in order.
func firstCounters(counter string) []string {
	low, high := alphabet(counter)
	if isNumber(counter) {
		zeros := ""
		if counter[0] == '0' {
			zeros = strings.Repeat("0", len(counter)-1)
		}
		return []string{zeros + "0", zeros + "1"}
	}
	firsts := []string{strings.Repeat(string(low), letterWidth(counter))}
	if len(counter) > 2 && counter[0] != high {
		// The letters may start with a word, as in train.tar.shardaa.
		firsts = append(firsts, counter[:len(counter)-2]+string(low)+string(low))
	}
	return firsts
}

// letterWidth returns how many letters the first counter of a series has. GNU split adds two
// letters for each z at the start: after yz comes zaaa.
func letterWidth(counter string) int {
	added := 2 * (len(counter) - len(strings.TrimLeft(counter, "zZ")))
	if len(counter)-added < 2 {
		return len(counter)
	}
	return len(counter) - added
}

// isFirst reports whether a series may start with a counter.
func isFirst(counter string) bool { return slices.Contains(firstCounters(counter), counter) }

// isSecond reports whether a counter may follow the first of a series.
func isSecond(counter string) bool {
	return slices.ContainsFunc(firstCounters(counter), func(first string) bool { return follows(first, counter, 1) })
}

// follows reports whether a later counter comes at most some steps after another.
func follows(counter, later string, steps int) bool {
	if steps == 0 {
		return false
	}
	return slices.ContainsFunc(successors(counter), func(next string) bool { return next == later || follows(next, later, steps-1) })
}

// successors returns the counters that may come next. The second is that of GNU split,
// which goes on from yz to zaaa, and from 89 to 9000.
func successors(counter string) []string {
	low, high := alphabet(counter)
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
