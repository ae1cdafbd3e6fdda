package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"shardfs/index/internal/window"
)

// This file reads the labels that are in members' data. A scan always reads .cls
// members, and .json members if a field was asked for.

const (
	maxLabel     = 1024
	maxLabelJSON = 16 << 20
)

// A labelRef says what label a member gives its sample. The low bit is set if it
// is a field's. The rest is one of the flaws, or else a row of the section's
// labels, counted on from them. Zero is none.
type labelRef uint32

// These numbers are stored.
const (
	tooLong labelRef = 2 * (1 + iota)
	tooLargeJSON
	notJSON
	notScalar
	outOfReach
	firstLabel labelRef = 2 * 8
)

var flaws = map[labelRef]string{
	tooLong:      fmt.Sprintf("its label exceeds the limit of %d bytes", maxLabel),
	tooLargeJSON: "its .json exceeds the limit of 16 MiB",
	notJSON:      "its .json is not a JSON object",
	notScalar:    "the field is not one string, number or boolean",
	outOfReach:   "its label is a link to a member that a compressed shard cannot go back to",
}

func (r labelRef) isField() bool { return r&1 != 0 }
func (r labelRef) row() uint64   { return uint64(r-firstLabel) >> 1 }

func (r labelRef) ofField() labelRef {
	if r == 0 {
		return 0
	}
	return r | 1
}

// A labelSet holds each of a shard's labels once.
type labelSet struct {
	refs  map[string]labelRef
	texts []string
}

func (l *labelSet) add(text string) labelRef {
	switch text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); {
	case text == "":
		return 0
	case len(text) > maxLabel:
		return tooLong
	case l.refs == nil:
		l.refs = map[string]labelRef{}
	}
	if l.refs[text] == 0 {
		l.refs[text], l.texts = firstLabel+2*labelRef(len(l.texts)), append(l.texts, text)
	}
	return l.refs[text]
}

// labelOf reads a member only if its extension says that it may hold a label.
func (s *scan) labelOf(extension string, size int64, read func() ([]byte, error)) (labelRef, error) {
	switch {
	case strings.EqualFold(extension, "cls"):
		if size > 2*maxLabel {
			return tooLong, nil
		}
		data, err := read()
		return s.draft.labels.add(string(data)), err
	case s.info.field == "" || !endsIn(extension, "json"):
		return 0, nil
	case size > maxLabelJSON:
		return tooLargeJSON.ofField(), nil
	}
	data, err := read()
	text, flaw := jsonField(data, s.info.field)
	if flaw != 0 {
		return flaw.ofField(), err
	}
	return s.draft.labels.add(text).ofField(), err
}

var errOutOfReach = errors.New("out of reach")

// labelLinks gives each link the label that its own name calls for, and not its target's.
func (s *scan) labelLinks(file *window.Window) (err error) {
	for i := 0; i < len(s.draft.entries) && err == nil; i++ {
		e := &s.draft.entries[i]
		if e.link == nil || !e.inSample {
			continue
		}
		extension, targets := e.dot.extension(e.path), e.label
		e.label, err = s.labelOf(extension, e.size, func() ([]byte, error) {
			if s.info.mapSize > 0 || e.runs != nil {
				return nil, errOutOfReach
			}
			return file.Read(e.offset, int(e.size), 0)
		})
		if errors.Is(err, errOutOfReach) {
			field := !strings.EqualFold(extension, "cls")
			if e.label, err = targets, nil; targets == 0 || targets.isField() != field {
				e.label = outOfReach | labelRef(flagIf(field, 1))
			}
		}
	}
	return err
}

// endsIn reports whether an extension's last part is the given one, in any case.
func endsIn(extension, last string) bool {
	return strings.EqualFold(extension[strings.LastIndexByte(extension, '.')+1:], last)
}

// notNumbers matches the words that Python writes for them, and every string, so
// that such a word in a string is passed over.
var notNumbers = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// jsonField returns a field as text, or "" if there is none. A name with dots
// leads into nested objects, unless a field has that very name.
func jsonField(data []byte, field string) (text string, flaw labelRef) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var object map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil {
		data = notNumbers.ReplaceAllFunc(data, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte("null")
		})
		if json.Unmarshal(data, &object) != nil {
			return "", notJSON
		}
	}
	value, ok := object[field]
	if outer, inner, nested := strings.Cut(field, "."); !ok && nested && bytes.HasPrefix(object[outer], []byte("{")) {
		return jsonField(object[outer], inner)
	}
	var list []json.RawMessage
	if bytes.HasPrefix(value, []byte("[")) && json.Unmarshal(value, &list) == nil && len(list) == 1 {
		value = list[0] // as a TFRecord has it
	}
	switch {
	case len(value) == 0 || value[0] == 'n':
		return "", 0
	case value[0] == '{' || value[0] == '[':
		return "", notScalar
	case value[0] == '"':
		_ = json.Unmarshal(value, &text) // it has been parsed before
		return text, 0
	}
	return string(value), 0
}
