package labelmap

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// This file reads a list of files, which may be saved in every form that a label map may.

// A Column yields a cell from each row that has one. A header's or a title's cell is among them.
type Column = iter.Seq[string]

// maxColumns bounds the columns that are offered of a wide table.
const maxColumns = 64

// PathColumns returns the columns of some decoded text that may hold paths, the likeliest first.
// The caller tells which one does, by looking the paths up. The whole lines count as a column too.
func PathColumns(text string) ([]Column, error) {
	read := tableColumns
	if isJSON(text) {
		read = jsonColumns
	}
	columns, err := read(text)
	return withWindowsSpellings(columns, text), err
}

// withWindowsSpellings adds each column again with slashes for backslashes, if the text has any.
func withWindowsSpellings(columns []Column, text string) []Column {
	if strings.Contains(text, `\`) {
		for _, column := range slices.Clone(columns) {
			columns = append(columns, withSlashes(column))
		}
	}
	return columns
}

func withSlashes(column Column) Column {
	return func(yield func(string) bool) {
		for cell := range column {
			if !yield(strings.ReplaceAll(cell, `\`, "/")) {
				return
			}
		}
	}
}

func tableColumns(text string) ([]Column, error) {
	columns := []Column{tableColumn(text, 0, '\n', 0)}
	sep, start, err := separator(text)
	separators := []byte{sep}
	if err != nil {
		separators = []byte(",;")
	}
	if sep != '|' && strings.Contains(text, "|") { // as in the lists of speech datasets
		separators = append(separators, '|')
	}
	for _, sep := range separators {
		for _, i := range byLikelihood(headerOf(text, start, sep)) {
			columns = append(columns, tableColumn(text, start, sep, i))
		}
	}
	return columns, nil
}

// headerOf returns the cells of the first of the widest rows at the top of a table.
func headerOf(text string, start int, sep byte) (cells []string) {
	seen := 0
	for r := range rows(text, start, sep) {
		if len(r.cells) > len(cells) {
			cells = slices.Clone(r.cells)
		}
		seen++
		if seen > maxTitleRows {
			break
		}
	}
	return cells
}

// byLikelihood returns the numbers of some columns. Those with a name such as key or path come first.
func byLikelihood(names []string) []int {
	ranks := make([]int, len(names))
	order := make([]int, len(names))
	for i, name := range names {
		order[i] = i
		ranks[i] = keyRank(fold(name))
		if ranks[i] < 0 {
			ranks[i] = len(keyNames)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	return order[:min(len(order), maxColumns)]
}

func tableColumn(text string, start int, sep byte, column int) Column {
	return func(yield func(string) bool) {
		for r := range rows(text, start, sep) {
			cell := r.cell(column)
			if cell != "" && !yield(cell) {
				return
			}
		}
	}
}

// A jsonTable collects the strings of JSON text, by the field or the position that they are in.
type jsonTable struct {
	*jsonReader
	names []string
	cells map[string][]string

	takesNumbers bool // as strings
}

func jsonColumns(text string) ([]Column, error) {
	t := readJSONTable(text, false)
	var columns []Column
	for _, i := range byLikelihood(t.names) {
		columns = append(columns, slices.Values(t.cells[t.names[i]]))
	}
	return columns, t.err
}

func readJSONTable(text string, takesNumbers bool) *jsonTable {
	t := &jsonTable{jsonReader: newJSONReader(text, nil), cells: map[string][]string{}, takesNumbers: takesNumbers}
	for first := true; t.err == nil && t.at() < len(t.text); first = false {
		open := t.next()
		if !first || open != json.Delim('[') {
			t.addRow("", open, first)
			continue
		}
		// This is an array of rows, or the first of several rows that are arrays.
		start := t.at()
		for t.more() {
			t.addRow("", t.next(), false)
		}
		t.next()
		if t.at() < len(t.text) && startsWithScalar(t.text[start:]) {
			t.regroupAsRow()
		}
	}
	return t
}

// bareStrings names the column of the strings that are rows by themselves, and of an only object's keys.
const bareStrings = ""

// addRow reads the rest of a row, and puts a prefix before the names of its columns. If the first
// row is an object, its names may be the paths, or one of its values may hold them.
func (t *jsonTable) addRow(prefix string, open json.Token, first bool) {
	isObject := open == json.Delim('{')
	if !isObject && open != json.Delim('[') {
		t.add(prefix+bareStrings, open)
		return
	}
	var names []string
	for i := 0; t.more(); i++ {
		name := strconv.Itoa(i)
		if isObject {
			name, _ = t.next().(string)
		}
		if first {
			names = append(names, name)
			t.addField(name)
		} else {
			t.add(prefix+name, t.value())
		}
	}
	t.next()
	if isObject && t.at() == len(t.text) {
		for _, name := range names {
			t.add(bareStrings, name)
		}
	}
}

// addField reads a value that may be a table, as COCO's images are, or a column, as pandas writes it.
func (t *jsonTable) addField(name string) {
	open := t.next()
	if open != json.Delim('[') && open != json.Delim('{') {
		t.add(name, open)
		return
	}
	for t.more() {
		if open == json.Delim('{') {
			t.next() // the row's number
		}
		t.addRow(name+".", t.next(), false)
	}
	t.next()
}

// regroupAsRow takes the bare strings so far for the first cells of one row.
func (t *jsonTable) regroupAsRow() {
	cells := t.cells[bareStrings]
	t.cells[bareStrings] = nil
	for i, cell := range cells {
		t.add(strconv.Itoa(i), cell)
	}
}

func (t *jsonTable) add(name string, value json.Token) {
	cell, isString := value.(string)
	if number, ok := value.(json.Number); ok && t.takesNumbers {
		cell = number.String()
		isString = true
	}
	_, isKnown := t.cells[name]
	if !isString || !isKnown && name != bareStrings && len(t.names) >= maxColumns-1 {
		return
	}
	if !isKnown {
		t.names = append(t.names, name)
	}
	t.cells[name] = append(t.cells[name], trim(cell))
}
