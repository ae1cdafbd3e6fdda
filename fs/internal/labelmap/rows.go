package labelmap

import (
	"errors"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A row is a line of cells, or several lines if a quoted cell spans them.
type row struct {
	at       int
	text     string
	cells    []string
	filled   []int // the columns that are not empty
	badQuote int   // the first column with a quote that does not end with its cell, or -1
}

var (
	sepLine = regexp.MustCompile(`^\s*"?(?i:sep)=([\t ,;|:])"?[\t ,;]*\n`)
	quoted  = regexp.MustCompile(`"[^"]*"|“[^”]*”|\B'[^']*'\B`)
	padding = regexp.MustCompile(`[ \t]*\t[ \t]*([,;])|([,;]) *\t`)
)

// separator finds the byte that separates cells, and where the rows start. Lines vote, so
// that a comma in a title or in some labels does not decide.
func separator(text string) (sep byte, start int, err error) {
	m := sepLine.FindStringSubmatch(text)
	if m != nil {
		return m[1][0], len(m[0]), nil
	}
	votes := map[byte]int{}
	voters := 0
	for line := range strings.Lines(text) {
		line = strings.TrimLeftFunc(line, isBlank)
		if line == "" || line[0] == '#' {
			continue
		}
		voters++
		if voters > 1000 {
			break
		}
		line = line[:min(len(line), 4096)]
		for _, sep := range []byte("\t,;") {
			if voters <= maxTitleRows && isHeader(split(line, sep, row{}).cells) {
				return sep, 0, nil
			}
		}
		line = padding.ReplaceAllString(quoted.ReplaceAllString(line, "x"), "$1$2")
		first := strings.IndexAny(line, ",;")
		switch {
		case strings.Contains(trim(line), "\t"), first < 0 && strings.Contains(line, "\t"):
			votes['\t']++
		case first >= 0:
			votes[line[first]]++
			// With a space after it, the other one is a label's punctuation.
			other := ',' + ';' - line[first]
			_, after, ok := strings.Cut(line, string(other))
			if ok && !strings.HasPrefix(after, " ") {
				votes[other]++
			}
		case strings.ContainsFunc(trim(line), isBlank):
			votes[' ']++
		}
	}
	sep = '\t'
	for _, other := range []byte(",; ") {
		if votes[other] > votes[sep] {
			sep = other
		}
	}
	if sep == ',' && votes[','] == votes[';'] {
		return 0, 0, errors.New("either commas or semicolons may part the columns; " +
			"use only one, or add a first line of sep=, or sep=;")
	}
	return sep, 0, nil
}

// rows yields the rows that are not blank, each valid until the next. A comment
// counts as a row only if it is the header, which is how numpy writes one.
func rows(text string, at int, sep byte) iter.Seq[row] {
	return func(yield func(row) bool) {
		var r row
		for first := true; at < len(text); at += len(r.text) + 1 {
			line, _, _ := strings.Cut(text[at:], "\n")
			comment, isComment := strings.CutPrefix(trim(line), "#")
			if isComment {
				r = split(comment, sep, r)
				r.text = line
				if !first || !isHeader(r.cells) || len(r.filled) != 2 {
					r.filled = r.filled[:0]
				}
			} else {
				r = split(text[at:], sep, r)
			}
			r.at = at
			if len(r.filled) > 0 {
				first = false
				if !yield(r) {
					return
				}
			}
		}
	}
}

// split reads the row that text starts with, into the slices of an old one.
// encoding/csv takes neither spaces after a quote nor runs of spaces as one.
func split(text string, sep byte, old row) row {
	r := row{cells: old.cells[:0], filled: old.filled[:0], badQuote: -1}
	ends := func(c rune) bool { return c == '\n' || c == rune(sep) || sep == ' ' && isBlank(c) }
	pads := func(c rune) bool { return c != '\n' && isBlank(c) && (sep == ' ' || c != rune(sep)) }
	for rest := text; ; {
		rest = strings.TrimLeftFunc(rest, pads)
		cell, after, ok := unquote(rest)
		if sep != ' ' {
			after = strings.TrimLeftFunc(after, pads)
		}
		next, _ := utf8.DecodeRuneInString(after)
		if !ok || after != "" && !ends(next) {
			if r.badQuote < 0 && strings.HasPrefix(rest, `"`) {
				r.badQuote = len(r.cells)
			}
			cell = rest
			after = ""
			end := strings.IndexFunc(rest, ends)
			if end >= 0 {
				cell, after = rest[:end], rest[end:]
			}
		}
		cell = trim(cell)
		if cell != "" {
			r.filled = append(r.filled, len(r.cells))
		}
		r.cells = append(r.cells, cell)
		rest = strings.TrimLeftFunc(after, pads)
		if rest == "" || rest[0] == '\n' {
			r.text = text[:len(text)-len(rest)]
			return r
		}
		if sep != ' ' {
			rest = rest[1:]
		}
	}
}

// unquote reads the quoted text that s starts with, if it does.
func unquote(s string) (cell, after string, ok bool) {
	if strings.HasPrefix(s, `="`) { // how Excel is made to keep leading zeros
		s = s[1:]
	}
	first, size := utf8.DecodeRuneInString(s)
	var quote string
	s = s[size:]
	switch first {
	case '"', '\'':
		quote = string(first)
	case '“', '‘':
		quote = string(first + 1)
	default:
		return "", "", false
	}
	within := s
	if first != '"' { // it may be an apostrophe, which nothing closes
		within, _, _ = strings.Cut(s[:min(len(s), 1024)], "\n")
	}
	for end := 0; ; end += 2 * len(quote) {
		i := strings.Index(within[end:], quote)
		if i < 0 {
			return "", "", false
		}
		end += i
		if !strings.HasPrefix(within[end+len(quote):], quote) {
			return strings.ReplaceAll(s[:end], quote+quote, quote), s[end+len(quote):], true
		}
	}
}
