package shardset

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"shardfs/index"
)

var word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// splitIn returns the split that the last such word of a name stands for.
func splitIn(name string) (split string) {
	for _, w := range word.FindAllString(name, -1) {
		split = cmp.Or(index.SplitOf(w), split)
	}
	return split
}

// Splits returns the split of each shard, going by words such as train and val in its name. dir
// is the directory that the shards share. A directory's name wins over the names in it. A shard
// whose name has no such word is in train, or in other if some other name says train.
// areClasses says that the shards' file names are labels, and so say nothing of splits.
func Splits(dir string, names []string, areClasses bool) []string {
	splits := make([]string, len(names))
	rests := slices.Clone(names)
	for more := true; more; {
		more = false
		parts := make([]string, len(names))
		series := map[string]string{}
		plain := 0
		for i := range rests {
			part, rest, isDir := strings.Cut(rests[i], "/")
			rests[i] = rest
			more = more || isDir
			if isDir || !areClasses {
				parts[i] = number.ReplaceAllString(part, "0")
			}
			_, known := series[parts[i]]
			if !known {
				series[parts[i]] = splitIn(parts[i])
				if series[parts[i]] == "" {
					plain++
				}
			}
		}
		// Many names that say nothing are classes, among which are bullet_train and test_tube.
		if plain < 8 || plain < len(series)/2 {
			for i := range splits {
				splits[i] = cmp.Or(splits[i], series[parts[i]])
			}
		}
	}
	unnamed := "train"
	if slices.Contains(splits, "train") {
		unnamed = "other"
	} else if slices.Max(splits) == "" {
		unnamed = cmp.Or(index.SplitOf(path.Base(dir)), unnamed)
	}
	for i := range splits {
		splits[i] = cmp.Or(splits[i], unnamed)
	}
	return splits
}

// AreMixed reports whether there is more than one split, other aside.
func AreMixed(splits []string) bool {
	named := slices.DeleteFunc(slices.Clone(splits), func(split string) bool { return split == "other" })
	return len(slices.Compact(named)) > 1
}

// A Split is the shards whose names say that they are for one use.
type Split struct {
	Name    string
	Pattern string // selects them and no other shard of the set
}

// SweptSplits returns the splits of the set if one directory or prefix has turned
// out to hold several. A user who names the shards of several means to merge them.
func (s *Set) SweptSplits(areClasses bool) (splits []Split) {
	names := s.Names()
	splitOf := Splits(s.Dir.Path(), names, areClasses)
	holdsSeveral := func(start string) bool {
		var found []string
		for i, shard := range s.Shards {
			if strings.HasPrefix(shard.Location.String(), start) {
				found = append(found, splitOf[i])
			}
		}
		return AreMixed(found)
	}
	if !AreMixed(splitOf) || !slices.ContainsFunc(s.swept, holdsSeveral) {
		return nil
	}
	for _, split := range splitOf {
		if !slices.ContainsFunc(splits, func(known Split) bool { return known.Name == split }) {
			splits = append(splits, Split{split, literal(startBelow(s.Dir)) + patternFor(split, names, splitOf)})
		}
	}
	return splits
}

var special = regexp.MustCompile(`[*?\[\]{},\\]`)

func literal(text string) string { return special.ReplaceAllString(text, `\$0`) }

// patternFor returns the plainest glob that selects just the shards of a split, or else their names in braces.
func patternFor(split string, all, splitOf []string) string {
	var names []string
	for i, name := range all {
		if splitOf[i] == split {
			names = append(names, name)
		}
	}
	start := names[0]
	end := extension(names[0])
	for _, name := range names {
		for !strings.HasPrefix(name, start) {
			start = start[:len(start)-1]
		}
		if !strings.HasSuffix(name, end) {
			end = ""
		}
	}
	start = literal(strings.TrimRight(strings.TrimSuffix(start, end), "0123456789"))
	short := strings.TrimSuffix(split, "idation")
	patterns := []string{start + "*" + end, start + "**/*" + end, "**/*" + short + "*" + end, "**/*" + short + "*/**/*" + end}
	for _, pattern := range patterns {
		isRight := func(name, of string) bool { return doublestar.MatchUnvalidated(pattern, name) == (of == split) }
		if slices.EqualFunc(all, splitOf, isRight) {
			return pattern
		}
	}
	for i, name := range names {
		names[i] = literal(name)
	}
	if len(names) == 1 {
		return names[0]
	}
	return "{" + strings.Join(names, ",") + "}"
}
