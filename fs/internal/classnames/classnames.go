// Package classnames reads lists that give numbered labels their names, such as the classes.json
// that pack writes, and compares them. It knows nothing of samples.
package classnames

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"shardfs/fs/internal/textfile"
)

// FileName is the list that pack writes beside its shards.
const FileName = "classes.json"

// maxNumber keeps one mistyped number from making a huge list.
const maxNumber = 1 << 24

// A List has the name of each label, or "" for a number that has none.
type List = []string

// Read reads the list that a user has named.
func Read(path string) (List, error) {
	text, err := textfile.Read(path)
	var list List
	if err == nil {
		list, err = Parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("class names %s: %w", path, err)
	}
	return list, nil
}

// startsJSON does not match a first name such as [unknown]. It passes over comments, so that the
// JSON after them gets an error and is not taken for names.
var startsJSON = regexp.MustCompile(`^((#|//).*\n\s*)*(\{|\[\s*([\["'“‘\d\]{]|$))`)

// Parse takes decoded text: a JSON list, a JSON object, or one name on each line.
func Parse(text string) (list List, err error) {
	if trimmed := trim(text); startsJSON.MatchString(trimmed) {
		list, err = parseJSON(trimmed)
	} else {
		list, err = parseLines(text)
	}
	if err == nil && len(list) == 0 {
		err = errors.New("it has no names; write one on each line")
	}
	return list, err
}

func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' })
}

var (
	heading = regexp.MustCompile(`^(?i:(class|label|category)[ _-]?(name)?(e?s)?|categories|names?|sep=.):?$`)

	// numbered matches a row of a table of numbers and names, in either order.
	numbered = regexp.MustCompile(`^\d+[\s,;:.]\s*\D|\D[\t,;:]\s*\d+$`)

	// cell matches a name with what a spreadsheet leaves around it.
	cell = regexp.MustCompile(`^(?:"(.+)"|“(.+)”|(.+?))[\s,;]*$`)
)

// parseLines refuses whatever may or may not count as a line, since that would shift every later name.
func parseLines(text string) (list List, err error) {
	blankAt := 0
	number := 0
	for line := range strings.Lines(text) {
		number++
		m := cell.FindStringSubmatch(trim(line))
		switch {
		case m == nil:
			blankAt = number
			continue
		case strings.HasPrefix(m[0], "# "):
			continue
		case strings.HasPrefix(m[0], "```"):
			return nil, fmt.Errorf("line %d is a fence of Markdown; remove it", number)
		case blankAt > 0 && len(list) > 0:
			return nil, fmt.Errorf("line %d is blank, and may or may not stand for a label; remove it, or write a name there", blankAt)
		}
		blankAt = 0
		name := trim(strings.ReplaceAll(m[1], `""`, `"`) + m[2] + m[3])
		if len(list) == 0 && heading.MatchString(name) {
			return nil, fmt.Errorf("line %d: %q may be a heading or the name of label 0; remove it, or write the list as JSON", number, name)
		}
		list = append(list, name)
	}
	isPlain := func(name string) bool { return !numbered.MatchString(name) }
	if len(list) > 1 && !slices.ContainsFunc(list[1:], isPlain) && (len(list) > 2 || !isPlain(list[0])) { // the first may be a header
		return nil, fmt.Errorf(`the number in %.80q may be a label or part of the name; write only the names, or JSON such as {"0": "cat"}`, list[1])
	}
	return list, nil
}

func parseJSON(text string) (List, error) {
	var whole json.RawMessage
	if err := json.Unmarshal([]byte(text), &whole); err != nil {
		return nil, fmt.Errorf("it is not valid JSON (%w); use double quotes, and remove any comment or last comma", err)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8, which JSON must be; save it as UTF-8")
	}
	// The text is read by tokens, since a decoded object would hide a repeated key. None of them can fail now.
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	open, _ := in.Token()
	var list List
	for position := 0; in.More(); position++ {
		key := strconv.Itoa(position)
		if open == json.Delim('{') {
			token, _ := in.Token()
			key, _ = token.(string)
		}
		var value any
		_ = in.Decode(&value)
		number, name, err := entry(key, value, open == json.Delim('{'))
		if err != nil {
			return nil, err
		}
		list = append(list, make(List, max(number+1-len(list), 0))...)
		if list[number] != "" && list[number] != name {
			return nil, fmt.Errorf("label %d is named both %q and %q; keep one of them", number, list[number], name)
		}
		list[number] = name
	}
	return list, nil
}

// entry takes a number and a name, or a list that starts with the name. In an object it also
// takes a name and its number, as ImageFolder's class_to_idx has them.
func entry(key string, value any, inObject bool) (number int, name string, err error) {
	if items, isList := value.([]any); isList && len(items) > 0 {
		value = items[0]
	}
	switch v := value.(type) {
	case string:
		name = v
	case json.Number:
		name = v.String()
		if inObject {
			key, name = name, key
		}
	}
	number, err = strconv.Atoi(trim(key))
	if err != nil || number < 0 || number >= maxNumber || trim(name) == "" {
		return 0, "", fmt.Errorf(`entry %.80q is not a label's number with a name; write ["cat", "dog"] or {"0": "cat", "1": "dog"}`, key)
	}
	return number, name, nil
}

// Distinct marks each name that an earlier label has too, with ~ and its label. It also returns one such name, or "".
func Distinct(list List) (distinct List, repeated string) {
	isTaken := map[string]bool{}
	for number, name := range list {
		for name != "" && isTaken[name] {
			repeated = list[number]
			name += "~" + strconv.Itoa(number)
		}
		isTaken[name] = true
		distinct = append(distinct, name)
	}
	return distinct, repeated
}

// Renumbered returns a name that two lists give different numbers, and those numbers. The name is "" if there is none.
func Renumbered(a, b List) (name string, inA, inB int) {
	numbers := make(map[string]int, len(b))
	for number, name := range b {
		numbers[name] = number
	}
	for number, name := range a {
		if other, shared := numbers[name]; shared && name != "" && other != number {
			return name, number, other
		}
	}
	return "", 0, 0
}

// A Numbering is what several lists say together. Its zero value is empty.
type Numbering struct {
	byNumber map[int]claim
	byName   map[string]claim
}

type claim struct {
	number     int
	name, list string
}

// Add takes a list of distinct names, and says how it contradicts an earlier one, if it does. One that
// only has further names does not.
func (n *Numbering) Add(listName string, list List) (contradiction string) {
	if n.byName == nil {
		n.byNumber = map[int]claim{}
		n.byName = map[string]claim{}
	}
	for number, name := range list {
		if name == "" {
			continue
		}
		if c, known := n.byNumber[number]; known && c.name != name {
			return fmt.Sprintf("label %d is %q in %s, but %q in %s", number, c.name, c.list, name, listName)
		}
		if c, known := n.byName[name]; known && c.number != number {
			return fmt.Sprintf("%q is label %d in %s, but %d in %s", name, c.number, c.list, number, listName)
		}
		n.byNumber[number] = claim{number, name, listName}
		n.byName[name] = n.byNumber[number]
	}
	return ""
}
