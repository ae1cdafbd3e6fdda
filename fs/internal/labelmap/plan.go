package labelmap

import (
	"regexp"
	"strings"
)

// This file reads an epoch plan that is given as a list of keys.

// looksLikePlan reports whether every line is blank or starts as a plan's do.
func looksLikePlan(text string) bool {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "by-shard/") && strings.TrimSpace(line) != "" {
			return false
		}
	}
	return true
}

// planPaths returns the path on each line. A plan quotes nothing, and only a tab ends a path.
func planPaths(text string) Column {
	return func(yield func(string) bool) {
		for line := range strings.Lines(text) {
			path, _, _ := strings.Cut(line, "\t")
			if !yield(strings.TrimSpace(path)) {
				return
			}
		}
	}
}

// numberedPath is how a plan lists a member whose name does not fit on a line.
var numberedPath = regexp.MustCompile(`by-shard/\.+numbered/\d+-\d+`)

// refuseNumberedPaths is needed because the same numbers stand for another member in a mount of
// other shards, and a plan does not say which mount it came from.
func refuseNumberedPaths(text string) error {
	found := numberedPath.FindStringIndex(text)
	if found == nil {
		return nil
	}
	return errorAt(text, found[0], "%q gives a member by a number that holds only in the plan's own mount; "+
		"give its name instead, in a JSON list if the name has a tab or a line break", text[found[0]:found[1]])
}
