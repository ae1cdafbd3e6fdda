package shardset

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"shardfs/fs/internal/textfile"
)

// addList takes a file with one path or pattern on each line.
func (r *resolver) addList(list string) error {
	text, err := textfile.Read(list)
	if err != nil {
		return fmt.Errorf("list %s: %w", list, err)
	}
	dir := filepath.Dir(list)
	if textfile.IsDescriptor(list) {
		dir, _ = os.Getwd() // a pipe has no directory of its own
	}

	before := r.count()
	for n, line := range strings.Split(text, "\n") {
		entry := line
		if strings.TrimSpace(line) == "" || !exists(join(dir, line)) {
			entry = tidy(line)
		}
		if entry == "" {
			continue
		}
		if !exists(join(dir, entry)) {
			if entry[0] == '#' {
				continue
			}
			if r.count() == before && isHeading(entry) {
				r.log.Warn(fmt.Sprintf("list %s, line %d: %q names no file and is taken for a heading", list, n+1, entry))
				continue
			}
		}
		if err := r.add(dir, entry); err != nil {
			if strings.ContainsAny(entry, ",;\t") && !strings.Contains(entry, "{") {
				err = fmt.Errorf("%w (a list has one shard on each line and no other columns)", err)
			}
			return fmt.Errorf("list %s, line %d: %w", list, n+1, err)
		}
	}
	if r.count() == before {
		return fmt.Errorf("list %s names no shards", list)
	}
	return nil
}

// tidy strips what an editor or a spreadsheet leaves around a lone cell.
func tidy(line string) string {
	const litter = " \t,;\u00a0\u200b"
	line = strings.Trim(line, litter)
	for _, quote := range []string{`"`, `'`} {
		if len(line) >= 2 && strings.HasPrefix(line, quote) && strings.HasSuffix(line, quote) {
			return strings.Trim(strings.ReplaceAll(line[1:len(line)-1], quote+quote, quote), litter)
		}
	}
	return line
}

var columnNames = []string{"shard", "path", "file", "filename", "file_name", "filepath", "name", "url", "tar", "location", "sep="}

// isHeading tells a column's name or a title from a path that is missing. Any
// doubt counts as a missing path, which is an error.
func isHeading(line string) bool {
	if slices.Contains(columnNames, strings.TrimSuffix(strings.ToLower(line), "s")) {
		return true
	}
	return strings.Contains(line, " ") && !strings.ContainsAny(line, "/\\*?{") && !strings.Contains(strings.ToLower(line), ".t")
}
