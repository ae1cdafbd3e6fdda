package labelmap

import (
	"errors"
	"slices"
	"strings"
)

// This file reads a list of keys, which may be saved in every form that a label map may.

// KeyColumns returns the ways to read the keys in some decoded text, the likeliest first. Unlike
// PathColumns it offers no column that a label map would not take for the keys, since a column
// of numbers could fit samples by chance. Headers are left out.
//
// A table without a header may also be a list of keys that hold the separator, such as "001 (2)".
// Its whole lines are then the columns, and its first cells the fallbacks.
func KeyColumns(text string) (columns, fallbacks []Column, err error) {
	if err := refuseNumberedPaths(text); err != nil {
		return nil, nil, err
	}
	switch {
	case isJSON(text):
		columns, err = jsonKeyColumns(text)
	case looksLikePlan(text):
		// A table whose first column came from a plan looks the same. Its readings come second. It
		// is no fault if there are none, since the commas in a plan's paths separate nothing.
		columns, fallbacks, _ = tableKeyColumns(text)
		columns = slices.Insert(columns, 0, planPaths(text))
	default:
		columns, fallbacks, err = tableKeyColumns(text)
	}
	return asKeys(columns, text), asKeys(fallbacks, text), err
}

func asKeys(columns []Column, text string) []Column {
	columns = withWindowsSpellings(columns, text)
	for i, column := range columns {
		columns[i] = func(yield func(string) bool) {
			for cell := range column {
				if key := trimRoot(cell); key != "" && !yield(key) {
					return
				}
			}
		}
	}
	return columns
}

func tableKeyColumns(text string) (columns, fallbacks []Column, err error) {
	sep, start, err := separator(text)
	if err != nil {
		return nil, nil, err
	}
	header, column, err := findKeyHeader(text, start, sep)
	if err != nil {
		return nil, nil, err
	}
	if header != nil {
		return []Column{columnBelow(header, text, sep, column)}, nil, nil
	}
	firstCells := []Column{tableColumn(text, start, sep, 0)}
	for r := range rows(text, start, sep) {
		if len(r.filled) > 1 {
			return []Column{tableColumn(text, start, '\n', 0)}, firstCells, nil
		}
	}
	return firstCells, nil, nil
}

// findKeyHeader returns the header near the top of a table, or nil, and the column that has the keys.
func findKeyHeader(text string, start int, sep byte) (header *row, column int, err error) {
	seen := 0
	for r := range rows(text, start, sep) {
		keys, _ := candidates(r.cells)
		isSentence := sep == ' ' && len(r.filled) > 1 && !isHeader(r.cells)
		switch {
		case slices.ContainsFunc(r.cells, looksLikeKey) && (seen > 0 || len(r.filled) == 1 && r.filled[0] == 0), seen > maxTitleRows:
			return nil, 0, nil
		case len(keys) > 1:
			return nil, 0, errorAt(text, r.at, "either %q or %q may be the key; name the right one, and no other, \"key\"",
				clip(r.cells[keys[0]]), clip(r.cells[keys[1]]))
		case len(keys) == 1 && !isSentence && (seen == 0 || len(r.filled) > 1):
			return new(r.clone()), keys[0], nil
		case seen == 0 && r.filled[0] == 1: // pandas leaves its index unnamed
			return new(r.clone()), 1, nil
		}
		seen++
	}
	return nil, 0, nil
}

// columnBelow leaves out the header, also where it comes again in files that were concatenated.
func columnBelow(header *row, text string, sep byte, column int) Column {
	return func(yield func(string) bool) {
		for r := range rows(text, header.at, sep) {
			if !slices.Equal(r.cells, header.cells) && !yield(r.cell(column)) {
				return
			}
		}
	}
}

func jsonKeyColumns(text string) (columns []Column, err error) {
	t := readJSONTable(text, true)
	if t.err != nil {
		return nil, t.err
	}
	names := t.names
	fields := make([]string, len(names)) // without the names of the tables that they lie in
	for i, name := range names {
		trimmed := strings.TrimSuffix(name, ".")
		fields[i] = trimmed[strings.LastIndexByte(trimmed, '.')+1:]
	}
	named, _ := candidates(fields)
	isFirstCell := func(name string) bool { return name == bareStrings || name == "0" }
	switch {
	case len(named) > 1:
		return nil, errors.New("either " + clip(names[named[0]]) + " or " + clip(names[named[1]]) + " may hold the keys; keep one of them")
	case len(named) == 1:
		names = []string{names[named[0]]}
	case len(slices.DeleteFunc(slices.Clone(names), isFirstCell)) > 1:
		names = slices.DeleteFunc(names, func(name string) bool { return !isFirstCell(name) })
	}
	if len(names) == 0 && len(t.names) > 0 {
		return nil, errors.New(`it is unclear which field holds the keys; name it "key"`)
	}
	for _, name := range names {
		columns = append(columns, slices.Values(t.cells[name]))
	}
	return columns, nil
}
