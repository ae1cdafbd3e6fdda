package shardset

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Limits on what one pattern may expand to.
const (
	maxExpansions    = 1 << 20
	maxExpandedBytes = 256 << 20
	maxPatternSize   = 64 << 10
)

var errTooMany = fmt.Errorf("it expands to more than the limit of %d names or %d MiB", maxExpansions, maxExpandedBytes>>20)

// expandBraces expands {a,b}, {000..127}, {0..9..3} and {a..f} as bash does.
// Braces that are none of these stay as they are.
func expandBraces(pattern string) ([]string, error) {
	if len(pattern) > maxPatternSize {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxPatternSize)
	}
	names := []string{""}
	for {
		start, end, choices, err := firstGroup(pattern)
		if err != nil {
			return nil, err
		}
		if choices == nil {
			return product(names, pattern, []string{""})
		}
		names, err = product(names, pattern[:start], choices)
		if err != nil {
			return nil, err
		}
		pattern = pattern[end:]
	}
}

func product(heads []string, middle string, tails []string) ([]string, error) {
	count := len(heads) * len(tails)
	size := totalSize(heads)*len(tails) + len(middle)*count + totalSize(tails)*len(heads)
	if count > maxExpansions || size > maxExpandedBytes {
		return nil, errTooMany
	}
	names := make([]string, 0, count)
	for _, head := range heads {
		for _, tail := range tails {
			names = append(names, head+middle+tail)
		}
	}
	return names, nil
}

func totalSize(names []string) (n int) {
	for _, name := range names {
		n += len(name)
	}
	return n
}

// firstGroup finds the first braces that expand, and what they expand to.
func firstGroup(pattern string) (start, end int, choices []string, err error) {
	for start := range len(pattern) {
		if pattern[start] != '{' {
			continue
		}
		parts, size := splitGroup(pattern[start:])
		if len(parts) == 1 {
			choices, err = sequence(parts[0])
		} else {
			choices, err = alternatives(parts)
		}
		if choices != nil || err != nil {
			return start, start + size, choices, err
		}
	}
	return 0, 0, nil, nil
}

// splitGroup cuts the group that s starts with at its own commas, and returns
// its size. It returns no parts if the group is never closed.
func splitGroup(s string) (parts []string, size int) {
	depth := 0
	from := 1
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case ',':
			if depth == 1 {
				parts = append(parts, s[from:i])
				from = i + 1
			}
		case '}':
			depth--
			if depth == 0 {
				return append(parts, s[from:i]), i + 1
			}
		}
	}
	return nil, 0
}

func alternatives(parts []string) (choices []string, err error) {
	size := 0
	for _, part := range parts {
		names, err := expandBraces(part)
		if err != nil {
			return nil, err
		}
		size += totalSize(names)
		if len(choices)+len(names) > maxExpansions || size > maxExpandedBytes {
			return nil, errTooMany
		}
		choices = append(choices, names...)
	}
	return choices, nil
}

var sequenceSyntax = regexp.MustCompile(`^(?:(-?\d{1,18})\.\.(-?\d{1,18})|([a-z])\.\.([a-z])|([A-Z])\.\.([A-Z]))` +
	`(?:\.\.-?(\d{1,18}))?$`)

// A braceRange is {from..to..step}.
type braceRange struct {
	from, step, count int
	format            string
}

// parseRange reports false if text is no range.
func parseRange(text string) (braceRange, bool) {
	m := sequenceSyntax.FindStringSubmatch(text)
	if m == nil {
		return braceRange{}, false
	}
	from, _ := strconv.Atoi(m[1]) // the expression has checked these
	to, _ := strconv.Atoi(m[2])
	step, _ := strconv.Atoi(m[7])
	format := "%d"
	letters := m[3] + m[4] + m[5] + m[6]
	if letters != "" {
		from = int(letters[0])
		to = int(letters[1])
		format = "%c"
	} else if isPadded(m[1]) || isPadded(m[2]) {
		format = "%0" + strconv.Itoa(max(len(m[1]), len(m[2]))) + "d"
	}
	step = max(step, 1)
	if to < from {
		step = -step
	}
	return braceRange{from, step, (to-from)/step + 1, format}, true
}

// sequence expands a range, or returns nil if text is none.
func sequence(text string) ([]string, error) {
	r, ok := parseRange(text)
	if !ok {
		return nil, nil
	}
	if r.count > maxExpansions {
		return nil, errTooMany
	}
	choices := make([]string, r.count)
	for i := range choices {
		choices[i] = fmt.Sprintf(r.format, r.from+i*r.step)
	}
	return choices, nil
}

// countNames returns how many names a pattern expands to, without making them. Any number
// past the limit is given as one more than that.
func countNames(pattern string) int {
	if len(pattern) > maxPatternSize {
		return 1 // expanding it fails
	}
	names := 1
	for i := 0; i < len(pattern); i++ {
		if pattern[i] != '{' {
			continue
		}
		parts, size := splitGroup(pattern[i:])
		choices := 0
		if len(parts) == 1 {
			r, _ := parseRange(parts[0])
			choices = r.count
		} else {
			for _, part := range parts {
				choices += countNames(part)
			}
		}
		if choices > 0 {
			names = min(names*min(choices, maxExpansions+1), maxExpansions+1)
			i += size - 1
		}
	}
	return names
}

func isPadded(number string) bool {
	number = strings.TrimPrefix(number, "-")
	return len(number) > 1 && number[0] == '0'
}
