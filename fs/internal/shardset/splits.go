package shardset

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"shardfs/index"
)

// A Split is the shards whose names say that they are for one use.
type Split struct {
	Name    string
	Pattern string // selects them and no other shard of the set
}

// SweptSplits returns the splits of the set if one directory or prefix has turned
// out to hold several. A user who names the shards of several means to merge them.
func (s *Set) SweptSplits() (splits []Split) {
	mixed := slices.ContainsFunc(s.swept, func(start string) bool {
		seen := map[string]bool{"": true}
		for _, shard := range s.Shards {
			if strings.HasPrefix(shard.Location.String(), start) {
				seen[index.SplitOf(shard.Name)] = true
			}
		}
		return len(seen) > 2
	})
	if !mixed {
		return nil
	}
	names := map[string][]string{}
	for _, shard := range s.Shards {
		if split := index.SplitOf(shard.Name); split != "" {
			if names[split] == nil {
				splits = append(splits, Split{Name: split})
			}
			names[split] = append(names[split], shard.Name)
		}
	}
	for i, split := range splits {
		splits[i].Pattern = literal(startBelow(s.Dir)) + s.patternFor(split.Name, names[split.Name])
	}
	return splits
}

var special = regexp.MustCompile(`[*?\[\]{},\\]`)

func literal(text string) string { return special.ReplaceAllString(text, `\$0`) }

// patternFor tries patterns from the plainest on, and in the end lists the names.
func (s *Set) patternFor(split string, names []string) string {
	start, end := names[0], extension(names[0])
	for _, name := range names {
		for !strings.HasPrefix(name, start) {
			start = start[:len(start)-1]
		}
		if !strings.HasSuffix(name, end) {
			end = ""
		}
	}
	start = literal(strings.TrimRight(strings.TrimSuffix(start, end), "0123456789"))
	word := strings.TrimSuffix(split, "idation")
	for _, pattern := range []string{start + "*" + end, start + "**/*" + end, "**/*" + word + "*" + end, "**/*" + word + "*/**/*" + end} {
		if !slices.ContainsFunc(s.Shards, func(shard Shard) bool {
			return doublestar.MatchUnvalidated(pattern, shard.Name) != (index.SplitOf(shard.Name) == split)
		}) {
			return pattern
		}
	}
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = literal(name)
	}
	if len(names) == 1 {
		return escaped[0]
	}
	return "{" + strings.Join(escaped, ",") + "}"
}
