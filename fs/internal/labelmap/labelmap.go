// Package labelmap reads the FILE of the label source map:FILE, in whichever form it was
// saved, and lists of files by the same rules. It knows nothing of samples, so a row that
// matches none is not its concern.
package labelmap

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A visitor takes each key and label, and the offset in the text of their row.
type visitor func(at int, key, label string) error

// Parse returns the label of each key or member path in decoded CSV, TSV,
// space-separated or JSON text. A key with an empty label is left out.
func Parse(text string) (map[string]string, error) {
	labels := map[string]string{}
	err := each(text, func(at int, key, label string) error {
		old, ok := labels[key]
		if ok && old != label {
			return conflict(text, at, key, label)
		}
		labels[key] = label
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(labels) == 0 {
		return nil, errors.New("no row has both a key and a label; write rows such as img001,cat")
	}
	shortenWholeNumbers(labels)
	return labels, nil
}

func each(text string, visit visitor) error {
	read := readTable
	if isJSON(text) {
		read = readJSON
	}
	return read(text, func(at int, key, label string) error {
		key = trimRoot(key)
		if key == "" || label == "" {
			return nil
		}
		return visit(at, key, label)
	})
}

// trimRoot removes each / and ./ from the start of a path.
func trimRoot(key string) string {
	for strings.HasPrefix(key, "/") || strings.HasPrefix(key, "./") {
		_, key, _ = strings.Cut(key, "/")
	}
	return key
}

// conflict returns the error for a key with two labels. It finds the first by reading the text
// again, which saves keeping a line number for every key.
func conflict(text string, at int, key, label string) error {
	return each(text, func(firstAt int, firstKey, first string) error {
		if firstKey != key {
			return nil
		}
		return errorAt(text, at, "key %q has the label %q, but %q on line %d; keep one of them",
			clip(key), clip(label), clip(first), lineOf(text, firstAt))
	})
}

// trimZeroFraction turns 3.0 into 3, but not 3.000, which is thousands in much of the world.
func trimZeroFraction(label string) string {
	short, zeros, _ := strings.Cut(label, ".")
	digits := strings.TrimPrefix(short, "-")
	if (zeros == "0" || zeros == "00") && digits != "" && strings.Trim(digits, "0123456789") == "" {
		return short
	}
	return label
}

// shortenWholeNumbers applies trimZeroFraction to every label, unless two would become one.
func shortenWholeNumbers(labels map[string]string) {
	spelt := map[string]string{}
	for _, label := range labels {
		short := trimZeroFraction(label)
		if short != label {
			spelt[short] = label
		}
	}
	if len(spelt) == 0 {
		return
	}
	for _, label := range labels {
		long, ok := spelt[trimZeroFraction(label)]
		if ok && long != label {
			return
		}
	}
	for key, label := range labels {
		labels[key] = trimZeroFraction(label)
	}
}

// Column names, as fold leaves them. Those of keys are in order of preference.
var (
	keyNames = []*regexp.Regexp{
		regexp.MustCompile(`^(sample)?keys?$`),
		regexp.MustCompile(`^(image|img|audio|video|sample|member|rel|relative|full)?(file)?paths?$`),
		regexp.MustCompile(`^((image|img|audio|video|sample|member)?file(name)?|(f|image|img|sample|member)name)s?$`),
		regexp.MustCompile(`^(image|img|sample|member)s?$`),
		regexp.MustCompile(`^(image|img|audio|video|sample|file)ids?$`),
		regexp.MustCompile(`^(id|uid|uuid|name)s?$`),
	}
	labelName = regexp.MustCompile(`^(label|class|classes|cls|category|target|synset|wnid)(id|idx|index|name|label)?s?$`)
)

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" _-.:\u00a0", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func keyRank(folded string) int {
	return slices.IndexFunc(keyNames, func(re *regexp.Regexp) bool { return re.MatchString(folded) })
}

func isName(cell string) bool {
	folded := fold(cell)
	return keyRank(folded) >= 0 || labelName.MatchString(folded)
}

// candidates returns the columns that have the best claim to be the key and the label.
func candidates(names []string) (keys, labels []int) {
	best := len(keyNames)
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = fold(name)
		rank := keyRank(folded[i])
		switch {
		case labelName.MatchString(folded[i]):
			labels = append(labels, i)
		case rank == best:
			keys = append(keys, i)
		case rank >= 0 && rank < best:
			best = rank
			keys = []int{i}
		}
	}
	// Label beats every other name, but class beats only class_id and its like.
	for _, stem := range []string{"label", "class", "category", "target"} {
		if slices.Contains(folded, stem) {
			labels = slices.DeleteFunc(labels, func(i int) bool {
				return folded[i] != stem && (stem == "label" || strings.HasPrefix(folded[i], stem))
			})
		}
	}
	return keys, labels
}

func isHeader(names []string) bool {
	keys, labels := candidates(names)
	return len(keys) > 0 && len(labels) > 0
}

// columns returns where a header puts the key and the label, or -1.
func columns(names []string) (key, label int, err error) {
	keys, labels := candidates(names)
	key, keyErr := onlyColumn(names, keys, "key")
	label, labelErr := onlyColumn(names, labels, "label")
	return key, label, cmp.Or(keyErr, labelErr)
}

// onlyColumn returns the one column that was found for the key or the label, or -1 if none was.
func onlyColumn(names []string, found []int, what string) (int, error) {
	switch len(found) {
	case 0:
		return -1, nil
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("either %q or %q may be the %s; name the right one, and no other, %q",
		clip(names[found[0]]), clip(names[found[1]]), what, what)
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' }

func trim(s string) string { return strings.TrimFunc(s, isBlank) }

func clip(s string) string {
	if len(s) > 80 {
		return s[:80] + "..."
	}
	return s
}

func lineOf(text string, at int) int { return 1 + strings.Count(text[:at], "\n") }

func errorAt(text string, at int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", lineOf(text, at), fmt.Errorf(format, args...))
}
