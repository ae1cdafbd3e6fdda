package labelmap

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxTitleRows = 20

// A table is the layout of delimited text.
type table struct {
	sep        byte
	key, label int
	model      row // the header, or else the first row of data
	named      bool
}

func readTable(text string, visit visitor) error {
	sep, start, err := separator(text)
	if err != nil {
		return err
	}
	var top []row
	for r := range rows(text, start, sep) {
		if len(r.filled) > 1 {
			top = append(top, r.clone())
		}
		if len(top) > maxTitleRows {
			break
		}
	}
	if len(top) == 0 {
		return nil
	}
	t := table{sep: sep}
	if err := t.layOut(top); err != nil {
		return errorAt(text, t.model.at, "%q: %w", clip(t.model.text), err)
	}
	first := t.model.at
	for r := range rows(text, start, sep) {
		key, label, err := t.read(r)
		if r.at < first && (err != nil || !looksLikeKey(key) || t.key > t.label) {
			continue // a title, or a row that the header may not describe
		}
		if err != nil {
			return errorAt(text, r.at, "%q: %w", clip(r.text), err)
		}
		if err := visit(r.at, key, label); err != nil {
			return err
		}
	}
	return nil
}

func (r row) clone() row {
	r.cells = slices.Clone(r.cells)
	r.filled = slices.Clone(r.filled)
	return r
}

func (r row) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// looksLikeKey tells most keys from the words of a title. It never picks a label:
// a mistake costs a sample its row, which the caller reports.
func looksLikeKey(s string) bool {
	return strings.ContainsAny(s, "0123456789/.") && !strings.Contains(s, " ")
}

// layOut finds the columns from the first rows that have several cells.
func (t *table) layOut(top []row) error {
	for i, r := range top {
		next := top[min(i+1, len(top)-1)]
		// A sentence can hold both names, as "Class of each image" does.
		isTitle := i+1 < len(top) && (isHeader(next.cells) || t.sep == ' ' && len(r.cells) > len(next.cells))
		if isHeader(r.cells) && !isTitle {
			return t.name(r)
		}
	}
	startsWithKey := func(r row) bool { return looksLikeKey(r.cells[r.filled[0]]) }
	i := slices.IndexFunc(top, func(r row) bool { return len(r.filled) == 2 || startsWithKey(r) })
	if i > 0 && startsWithKey(top[i]) {
		top = top[i:] // below a title of several cells
	}
	r, next := top[0], top[min(1, len(top)-1)]
	t.model = r
	t.key = r.filled[0]
	t.label = r.filled[1]
	keys, labels := candidates(r.cells)
	// pandas leaves its index unnamed.
	t.named = slices.Equal(r.filled, []int{1, 2}) && next.cells[0] == "0" && !slices.Contains(labels, 1)
	if len(r.filled) == 2 && (slices.Contains(keys, t.label) || slices.Contains(labels, t.key)) &&
		!looksLikeKey(r.cells[t.key]) && looksLikeKey(next.cell(t.label)) {
		return errors.New("this may be a header that puts the label first; name the columns key and label, or start a title with #")
	}
	return nil
}

func (t *table) name(header row) (err error) {
	t.model = header.clone()
	t.named = true
	t.key, t.label, err = columns(header.cells)
	return err
}

// read returns a row's key and label, which are empty if it is a header.
func (t *table) read(r row) (key, label string, err error) {
	key, label = r.cell(t.key), r.cell(t.label)
	model := t.model
	last := r.filled[len(r.filled)-1]
	width := len(model.filled)
	switch {
	case t.named && slices.Equal(r.cells, model.cells):
		return "", "", nil
	case !looksLikeKey(key) && isName(key) && isHeader(r.cells):
		// Files that were concatenated need not agree on the order of columns.
		return "", "", t.name(r)
	case strings.Contains(key, "\n"), strings.Contains(label, "\n"):
		err = errors.New("the key or the label has a line break in it; remove that, or close the quote on its own line")
	case r.badQuote >= 0 && r.badQuote <= max(t.key, t.label):
		err = errors.New(`a quote does not end where its cell should; close it, and write a quote inside quotes as ""`)
	case len(r.cells) == 1 && strings.ContainsAny(r.cells[0], "\t,; ") && r.cells[0] == trim(r.text):
		err = fmt.Errorf("it lacks the %q that parts the other rows; add it, or start the line with #", string(t.sep))
	case len(r.filled) == 1:
		return "", "", nil
	case t.sep == '\t' && width == 2 && len(r.filled) == 2 && r.filled[0] == model.filled[0]:
		// People line a column up with as many tabs as it takes.
		key, label = r.cells[r.filled[0]], r.cells[last]
		if t.key > t.label {
			key, label = label, key
		}
	case !t.named && (len(r.filled) > 2 || key == "" || label == ""):
		err = errors.New("it is unclear which cells are the key and the label; quote a cell that holds the separator, " +
			"name two of the columns key and label in a header, or start a title with #")
	case last > model.filled[width-1], width > 2 && len(r.cells) > len(model.cells), t.sep == ' ' && len(r.cells) < width:
		err = fmt.Errorf("it has %d cells and the header has %d; give each column one cell, in quotes if it holds the separator",
			len(r.cells), len(model.cells))
	}
	return key, label, err
}
