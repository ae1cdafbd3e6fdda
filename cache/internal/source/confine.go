package source

import (
	"fmt"
	"io/fs"
	"strings"
)

// allowedDirs are the URLs of the only remote directories that may be reached. With none, all may.
type allowedDirs []string

func parseAllowedDirs(prefixes []string) (dirs allowedDirs) {
	for _, prefix := range prefixes {
		dirs = append(dirs, asDirectory(prefix))
	}
	return dirs
}

// check returns an error that is fs.ErrPermission, unless a remote location is allowed. Every request
// passes it, so it also holds for the names that come from braces, listings and indexes.
func (dirs allowedDirs) check(l Location) error {
	if len(dirs) == 0 {
		return nil
	}
	if !hasParentStep(l.unescapedPath()) {
		for _, dir := range dirs {
			if strings.HasPrefix(l.url.Origin+l.unescapedPath(), dir) {
				return nil
			}
		}
	}
	return fmt.Errorf("%s lies outside the URLs that this mount may reach: %w", l, fs.ErrPermission)
}

// asDirectory spells a prefix as locations are spelled, with a slash at its end.
func asDirectory(prefix string) string {
	l, err := ParseURL(prefix)
	if err == nil { // hf://datasets/owner is a prefix, but no URL
		prefix = l.String()
	}
	return strings.TrimSuffix(prefix, "/") + "/"
}

// hasParentStep reports whether some server would find ".." in a path. Those on Windows also
// split at a backslash, and those in Java cut a name at a semicolon.
func hasParentStep(path string) bool {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) }) {
		if name == ".." {
			return true
		}
	}
	return false
}
