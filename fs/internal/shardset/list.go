package shardset

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"shardfs/fs/internal/textfile"
)

// addList takes a file with one path or pattern on each line.
func (r *resolver) addList(list string) error {
	dir, text, err := readList(list)
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		line = strings.TrimFunc(line, isPadding)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := r.expect(tidy(line)); err != nil {
			return fmt.Errorf("list %s: %w", list, err)
		}
	}
	entries := listEntries(dir, text)
	before := r.count()
	headings := map[string]bool{}
	for _, e := range entries {
		atTop := r.count() == before
		var err error
		missing := !exists(join(dir, e.text))
		switch {
		case headings[e.text]: // lists get concatenated
		case atTop && missing && isHeading(e.text) && !matchesAny(dir, e.text):
			headings[e.text] = true
			e.warnOfHeading(list, r.log)
		default:
			err = r.add(dir, e.text)
			if err != nil && missing {
				err = withHint(err, e.text, atTop)
			}
		}
		if err != nil {
			return fmt.Errorf("list %s, line %d: %w", list, e.line, err)
		}
	}
	if r.count() == before {
		return fmt.Errorf("list %s names no shards", list)
	}
	return nil
}

// readList also returns the directory that the entries are relative to.
func readList(list string) (dir, text string, err error) {
	text, err = textfile.Read(list)
	if err != nil {
		return "", "", fmt.Errorf("list %s: %w", list, err)
	}
	dir = filepath.Dir(list)
	if textfile.IsDescriptor(list) {
		dir, _ = os.Getwd() // a pipe has no directory of its own
	}
	return dir, text, nil
}

func (e listEntry) warnOfHeading(list string, log *slog.Logger) {
	log.Warn(fmt.Sprintf("list %s, line %d: %q names no file and is taken for a heading", list, e.line, e.text))
}

// ListFiles reads a list of files of any kind, and returns their paths from root.
// That is the list's directory, unless an entry is absolute or leaves it: then it is
// the deepest directory that holds them all.
func ListFiles(list string, log *slog.Logger) (root string, names []string, err error) {
	cwd, _ := os.Getwd() // if it is gone, the list is reported as missing
	root, text, err := readList(join(cwd, list))
	if err != nil {
		return "", nil, err
	}
	headings := map[string]bool{}
	below := true
	for _, e := range listEntries(root, text) {
		path := join(root, e.text)
		switch {
		case exists(path):
			names = append(names, path)
			below = below && filepath.IsLocal(e.text) && strings.HasPrefix(path, root)
		case headings[e.text]:
		case names == nil && isHeading(e.text) && !strings.Contains(e.text, "."):
			headings[e.text] = true
			e.warnOfHeading(list, log)
		default:
			return "", nil, fmt.Errorf("list %s, line %d: %w", list, e.line,
				withHint(fmt.Errorf("%s does not exist", path), e.text, names == nil && !strings.Contains(e.text, ".")))
		}
	}
	if names == nil {
		return "", nil, fmt.Errorf("list %s names no files", list)
	}
	root = strings.TrimSuffix(root, "/") + "/"
	if !below {
		root = SharedDir(names)
	}
	for i := range names {
		names[i] = cmp.Or(names[i][min(len(root), len(names[i])):], ".")
	}
	return root, names, nil
}

func matchesAny(dir, pattern string) bool {
	matches, _ := filepath.Glob(join(dir, pattern)) // a malformed one matches nothing
	return matches != nil
}

func withHint(err error, entry string, atTop bool) error {
	switch {
	case strings.ContainsAny(entry, ",;\t") && !strings.Contains(entry, "{"):
		return fmt.Errorf("%w (a list has one name on each line and no other columns)", err)
	case atTop && !IsURL(entry) && !IsShardName(entry):
		return fmt.Errorf("%w (if the line is a heading, start it with #)", err)
	}
	return err
}

type listEntry struct {
	line int
	text string
}

// listEntries returns the lines that are neither blank nor comments. A name that
// exists is taken as it stands.
func listEntries(dir, text string) (entries []listEntry) {
	n := 0
	for line := range strings.SplitSeq(text, "\n") {
		n++
		entry := line
		if strings.TrimSpace(line) == "" || !exists(join(dir, line)) {
			entry = tidy(line)
		}
		// A spreadsheet quotes comments too, but a quoted "#1.tar" may be a shard.
		isComment := strings.HasPrefix(strings.TrimFunc(line, isPadding), "#") ||
			strings.HasPrefix(entry, "#") && !IsShardName(entry)
		if entry != "" && (!isComment || exists(join(dir, entry))) {
			entries = append(entries, listEntry{n, entry})
		}
	}
	return entries
}

func isPadding(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;\u200b\u2060", r) }

// tidy strips what an editor or a spreadsheet leaves around a lone cell.
func tidy(line string) string {
	line = strings.TrimFunc(line, isPadding)
	for _, quotes := range [][2]string{{`"`, `"`}, {`'`, `'`}, {"“", "”"}, {"‘", "’"}} {
		rest, opens := strings.CutPrefix(line, quotes[0])
		cell, closes := strings.CutSuffix(rest, quotes[1])
		if opens && closes {
			return strings.TrimFunc(strings.ReplaceAll(cell, quotes[1]+quotes[1], quotes[1]), isPadding)
		}
	}
	return line
}

var columnName = regexp.MustCompile(`^(?i:((shard|file|tar)[_-]?)?(shard|path|file|name|url|uri|tar|location)s?|sep=.?)$`)

// isHeading tells a column's name or a title from a path that is missing. Any
// doubt counts as a missing path, which is an error.
func isHeading(line string) bool {
	if columnName.MatchString(line) {
		return true
	}
	return strings.Contains(line, " ") && !strings.ContainsAny(line, "/\\*?{") && !strings.Contains(strings.ToLower(line), ".t")
}
