package labelmap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An object with more fields than this maps keys to labels, and is not held whole.
const maxFields = 1000

// A key or a title may start with a bracket too, as {3f2a} and [draft] do.
var bracketed = regexp.MustCompile(`^[\[{][^"',:\[\]{}\n]+[\]}]`)

func isJSON(text string) bool {
	for line := range strings.Lines(text) {
		// JSON has no comments or fences, but its error says so best.
		line = trim(line)
		if line != "" && line[0] != '#' && line[0] != '`' && !strings.HasPrefix(line, "//") {
			return (line[0] == '{' || line[0] == '[') && !bracketed.MatchString(line)
		}
	}
	return false
}

// A jsonReader reads tokens, since a decoded object would hide repeated keys.
// After the first error it reads nothing.
type jsonReader struct {
	*json.Decoder
	text  string
	visit visitor
	err   error

	reversed bool // a header among the pairs put the label first

	names      []string // of the last record
	key, label int
	labelField string
}

// A field is a named value of an object, or an element of a pair.
type field struct {
	at    int
	name  string
	value json.Token // a Delim stands for a whole object or array
}

func newJSONReader(text string, visit visitor) *jsonReader {
	text = strings.TrimRightFunc(text, isBlank)
	j := &jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, visit: visit}
	j.UseNumber()
	at := 0
	for line := range strings.Lines(text) {
		if !utf8.ValidString(line) { // the decoder would make all such bytes one letter
			j.fail(at, errors.New("it is not UTF-8, which JSON must be; save it as UTF-8"))
		}
		at += len(line)
	}
	return j
}

func readJSON(text string, visit visitor) error {
	j := newJSONReader(text, visit)
	for first := true; j.err == nil && j.at() < len(j.text); first = false {
		open := j.next()
		if open != json.Delim('[') || startsWithScalar(j.text[j.at():]) {
			j.row(open, first)
			continue
		}
		for j.more() {
			j.row(j.next(), false)
		}
		j.next()
	}
	return j.err
}

func startsWithScalar(s string) bool {
	s = strings.TrimLeftFunc(s, isBlank)
	return s != "" && !strings.Contains("[]{", s[:1])
}

func (j *jsonReader) at() int    { return int(j.InputOffset()) }
func (j *jsonReader) more() bool { return j.err == nil && j.More() }

func (j *jsonReader) fail(at int, err error) {
	if j.err == nil {
		j.err = errorAt(j.text, at, "%w", err)
	}
}

func (j *jsonReader) next() json.Token {
	token, err := j.Token()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		j.fail(j.at(), fmt.Errorf("it is not valid JSON (%w); remove any comment or last comma, and write NaN as null", err))
	}
	return token
}

// value reads a scalar, or passes over an object or an array.
func (j *jsonReader) value() json.Token {
	first := j.next()
	for token, depth := first, 0; j.err == nil; token = j.next() {
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth == 0 {
			break
		}
	}
	return first
}

// row reads a pair or a record, or, if it is all of the text, an object of labels.
func (j *jsonReader) row(open json.Token, first bool) {
	at := j.at()
	isObject := open == json.Delim('{')
	var fields []field
	var names []string
	isMap := false
	for (isObject || open == json.Delim('[')) && j.more() {
		var f field
		if isObject {
			f.name, _ = j.next().(string)
		}
		f.at = j.at()
		f.value = j.value()
		fields = append(fields, f)
		names = append(names, trim(f.name))
		if first && isObject && len(fields) > maxFields {
			j.entries(fields)
			fields = fields[:0]
			names = names[:0]
			isMap = true
		}
	}
	if !isObject && len(fields) != 2 {
		j.fail(at, errors.New(`this is neither a pair nor an object; write ["img001", "cat"] or {"key": "img001", "label": "cat"}`))
	}
	j.next()
	switch {
	case j.err != nil:
	case !isObject:
		j.pair(at, fields)
	case isMap || first && j.at() == len(j.text) && !isHeader(names):
		j.entries(fields)
	default:
		j.record(at, names, fields)
	}
}

func (j *jsonReader) entries(fields []field) {
	for _, f := range fields {
		j.emit(f.at, f.name, f.value)
	}
}

func (j *jsonReader) pair(at int, fields []field) {
	a, _ := fields[0].value.(string)
	b, _ := fields[1].value.(string)
	switch {
	case !looksLikeKey(a) && isName(a) && isHeader([]string{a, b}):
		j.reversed = keyRank(fold(a)) < 0
	case j.reversed:
		j.emit(at, fields[1].value, fields[0].value)
	default:
		j.emit(at, fields[0].value, fields[1].value)
	}
}

func (j *jsonReader) record(at int, names []string, fields []field) {
	var err error
	if j.names == nil || !slices.Equal(names, j.names) {
		j.names = names
		j.key, j.label, err = columns(names)
	}
	switch {
	case err != nil:
		j.fail(at, err)
	case j.key < 0:
		j.fail(at, errors.New(`the object has no field for the key; name its fields "key" and "label"`))
	case j.label < 0:
	case j.labelField != "" && fold(j.labelField) != fold(names[j.label]):
		j.fail(at, fmt.Errorf("the label is in %q here and in %q above; use one name throughout",
			clip(names[j.label]), clip(j.labelField)))
	default:
		j.labelField = names[j.label]
		j.emit(at, fields[j.key].value, fields[j.label].value)
	}
}

func (j *jsonReader) emit(at int, key, label json.Token) {
	var cells [2]string
	for i, token := range []json.Token{key, label} {
		switch v := token.(type) {
		case string:
			cells[i] = trim(v)
		case json.Number:
			cells[i] = trimZeroFraction(string(v)) // 3 and 3.0 are one number
		case bool:
			cells[i] = strconv.FormatBool(v)
		case json.Delim:
			j.fail(at, errors.New(`a key or a label is an array or an object; give each key one label, as in {"img001": "cat"}`))
		}
	}
	if j.err == nil {
		j.err = j.visit(at, cells[0], cells[1])
	}
}
