package shardset

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Gap is a run of names that the numbering of some shards calls for.
type Gap struct {
	First, Last string
	Count       int

	// Unsure is set if the gap comes before the first shard, since a series need not start at 0 or 1.
	Unsure bool
}

// numbering cuts a stem into what comes before its number, that number, and the rest,
// of which -of-N is TensorFlow's way to give the count.
var numbering = regexp.MustCompile(`(?s)^(.*?)(\d{1,9})((?:-of-(\d{1,9}))?\D*)$`)

// A run is the shards whose names differ only in one number.
type run struct {
	before, after, extension string
	numbers                  []int
	width, count             int
}

func (r *run) name(n int) string {
	return fmt.Sprintf("%s%0*d%s%s", r.before, r.width, n, r.after, r.extension)
}

// Gaps finds the numbers that are left out among some shards' names, unless exists
// says that such a file is there and was only not asked for.
func Gaps(names []string, exists func(name string) bool) (gaps []Gap) {
	runs := map[string]*run{}
	for _, name := range names {
		m := numbering.FindStringSubmatch(strings.TrimSuffix(name, extension(name)))
		if m == nil {
			continue
		}
		key := m[1] + "\x00" + m[3]
		if runs[key] == nil {
			count, _ := strconv.Atoi(m[4]) // 0 if there is none
			runs[key] = &run{before: m[1], after: m[3], extension: extension(name), width: len(m[2]), count: count}
		}
		n, _ := strconv.Atoi(m[2]) // the pattern allows only numbers that fit
		runs[key].numbers = append(runs[key].numbers, n)
		runs[key].width = min(runs[key].width, len(m[2]))
	}
	for _, key := range slices.Sorted(maps.Keys(runs)) {
		gaps = append(gaps, runs[key].gaps(exists)...)
	}
	return append(gaps, letterGaps(names, exists)...)
}

// letterGaps is Gaps for the shards that are counted in letters, such as train.tar.aa and train.tar.ac.
func letterGaps(names []string, exists func(name string) bool) (gaps []Gap) {
	counters := map[partName][]string{}
	var order []partName
	for _, name := range names {
		dir, base := path.Split(name)
		part, isPart := parsePart(base)
		if !isPart || isNumber(part.counter) {
			continue
		}
		key := partName{archive: dir + part.archive, marker: part.marker, tail: part.tail}
		if counters[key] == nil {
			order = append(order, key)
		}
		counters[key] = append(counters[key], part.counter)
	}
	for _, key := range order {
		run := counters[key]
		slices.Sort(run)
		for i := 1; i < len(run); i++ {
			missing := countersBetween(run[i-1], run[i])
			if len(missing) == 0 {
				continue
			}
			gap := Gap{First: key.with(missing[0]), Last: key.with(missing[len(missing)-1]), Count: len(missing)}
			if !exists(gap.First) || !exists(gap.Last) {
				gaps = append(gaps, gap)
			}
		}
	}
	return gaps
}

// countersBetween returns none for counters that lie so far apart that they seem unrelated, as ab and ok do.
func countersBetween(counter, later string) (between []string) {
	const longestGap = 26
	for !follows(counter, later, 1) {
		next := successors(counter)
		if next == nil || len(between) == longestGap {
			return nil
		}
		counter = next[0]
		between = append(between, counter)
	}
	return between
}

// isSeries tells a numbering from years, from ids such as n01440764, and from offsets such as 0, 1000, 2000.
func (r *run) isSeries() bool {
	first, last := r.numbers[0], r.numbers[len(r.numbers)-1]
	step := (last - first) / max(len(r.numbers)-1, 1)
	if len(r.numbers) > 2 && step >= 10 && !slices.ContainsFunc(r.numbers, func(n int) bool { return (n-first)%step != 0 }) {
		return false
	}
	padded := len(strconv.Itoa(first)) < r.width
	dense := last-first < 2*len(r.numbers)
	return first <= 1 || len(r.numbers) > 1 && (padded && dense || first < 1000 && (padded || dense))
}

func (r *run) gaps(exists func(string) bool) (gaps []Gap) {
	slices.Sort(r.numbers)
	first, last := r.numbers[0], r.numbers[len(r.numbers)-1]
	if r.count == 0 && !r.isSeries() {
		return nil
	}
	next := min(first, 1)
	end := last
	if r.count > last {
		next = 0
		end = r.count
	}
	for _, n := range append(r.numbers, end) {
		// A stretch that is there at both ends was left out on purpose.
		if n > next && (!exists(r.name(next)) || !exists(r.name(n-1))) {
			gaps = append(gaps, Gap{r.name(next), r.name(n - 1), n - next, n == first && r.count == 0})
		}
		next = n + 1
	}
	return gaps
}
