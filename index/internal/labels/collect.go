package labels

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
)

const (
	// MaxSize is the size of the longest label.
	MaxSize = 1024

	// MaxMemberSize is the size of the largest member that a label is read from.
	MaxMemberSize = 16 << 20

	// maxRawSize allows for white space around a label.
	maxRawSize = 2 * MaxSize
)

// A Ref says what label a member gives its sample. Zero is no label. The low bit is set if the
// label comes from a JSON field. The rest is one of the problems below, or from firstLabel on,
// the number of one of the shard's labels.
type Ref uint32

// Why a member's label cannot be used. These numbers are stored.
const (
	TooLong Ref = 2 * (1 + iota)
	tooLargeJSON
	notJSON
	notScalar
	unreachableLink

	firstLabel Ref = 2 * 8
)

var problems = map[Ref]string{
	TooLong:         fmt.Sprintf("its label exceeds the limit of %d bytes", MaxSize),
	tooLargeJSON:    "its .json exceeds the limit of 16 MiB",
	notJSON:         "its .json is not a JSON object",
	notScalar:       "the field is not one string, number or boolean",
	unreachableLink: "its label is a link to a member that a compressed shard cannot go back to",
}

// IsField reports whether the label comes from a JSON field, and not from a .cls member.
func (r Ref) IsField() bool { return r&1 != 0 }

// Number returns the label's place among its shard's labels. It reports false if there is no label.
func (r Ref) Number() (uint64, bool) { return uint64(r-firstLabel) >> 1, r >= firstLabel }

// Problem says why the label cannot be used.
func (r Ref) Problem() string { return problems[r&^1] }

func (r Ref) asField() Ref {
	if r == 0 {
		return 0
	}
	return r | 1
}

// A Collector gathers the distinct labels of one shard. It always reads .cls members, and
// reads .json members if it has a field to look for.
type Collector struct {
	field string
	arena *scratch.Arena
	refs  *scratch.Map[Ref]
	texts *scratch.List[string]
}

// NewCollector returns a collector that appends each new label to texts. It also reads the given JSON field, unless that is "".
func NewCollector(arena *scratch.Arena, texts *scratch.List[string], field string) *Collector {
	return &Collector{field: field, arena: arena, refs: scratch.NewMap[Ref](arena), texts: texts}
}

func (c *Collector) add(text string) Ref {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if text == "" {
		return 0
	}
	if len(text) > MaxSize {
		return TooLong
	}
	ref, isNew := c.refs.Add(scratch.Key{Name: text})
	if isNew {
		*ref = firstLabel + 2*Ref(c.texts.Len())
		c.texts.Append(c.arena.String(text))
	}
	return *ref
}

// FromMember returns a member's label. It calls read only if the extension says that the
// member may hold one.
func (c *Collector) FromMember(extension string, size int64, read func() ([]byte, error)) (Ref, error) {
	switch {
	case strings.EqualFold(extension, "cls"):
		if size > maxRawSize {
			return TooLong, nil
		}
		data, err := read()
		return c.add(string(data)), err
	case c.field == "" || !names.EndsIn(extension, "json"):
		return 0, nil
	case size > MaxMemberSize:
		return tooLargeJSON.asField(), nil
	}
	data, err := read()
	text, problem := jsonField(data, c.field)
	if problem != 0 {
		return problem.asField(), err
	}
	return c.add(text).asField(), err
}

// FromField returns the label in a named field of a record, if that is the field to look for.
func (c *Collector) FromField(name string, data []byte) Ref {
	if c.field == "" || name != c.field {
		return 0
	}
	return c.add(string(data[:min(len(data), maxRawSize)])).asField()
}

// ForUnreachableLink returns the label of a link whose target cannot be read again. That is the
// target's own label, if it is of the kind that the link's extension calls for.
func ForUnreachableLink(extension string, target Ref) Ref {
	wantsField := !strings.EqualFold(extension, "cls")
	switch {
	case target != 0 && target.IsField() == wantsField:
		return target
	case wantsField:
		return unreachableLink.asField()
	}
	return unreachableLink
}

// stringOrNonFinite matches the NaN and Infinity that Python writes in JSON. It also matches
// every string, so that those words are left alone inside one.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// jsonField returns a field as text, or "" if there is none. A name with dots
// leads into nested objects, unless a field has that very name.
func jsonField(data []byte, field string) (text string, problem Ref) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var object map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil {
		data = stringOrNonFinite.ReplaceAllFunc(data, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte("null")
		})
		if json.Unmarshal(data, &object) != nil {
			return "", notJSON
		}
	}
	value, found := object[field]
	outer, inner, nested := strings.Cut(field, ".")
	if !found && nested && bytes.HasPrefix(object[outer], []byte("{")) {
		return jsonField(object[outer], inner)
	}
	var list []json.RawMessage
	if bytes.HasPrefix(value, []byte("[")) && json.Unmarshal(value, &list) == nil && len(list) == 1 {
		value = list[0] // the JSON of a TFRecord has every value in a list
	}
	switch {
	case len(value) == 0 || value[0] == 'n': // absent or null
		return "", 0
	case value[0] == '{' || value[0] == '[':
		return "", notScalar
	case value[0] == '"':
		_ = json.Unmarshal(value, &text) // it has been parsed before
		return text, 0
	}
	return string(value), 0
}
