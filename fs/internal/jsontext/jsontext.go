// Package jsontext writes JSON that holds file names, which need not be UTF-8, and
// that keeps its order.
package jsontext

import (
	"fmt"
	"unicode/utf8"
)

// Object returns a file with a line for each item. field gives its name, and its
// value as JSON.
func Object[T any](items []T, field func(T) (name string, value []byte)) []byte {
	out := AppendJoined([]byte("{"), items, ",", func(out []byte, item T) []byte {
		name, value := field(item)
		return fmt.Appendf(AppendString(append(out, "\n  "...), name), ": %s", value)
	})
	return append(out, "\n}\n"...)
}

// AppendJoined appends some items with a text between them.
func AppendJoined[T any](out []byte, items []T, between string, one func([]byte, T) []byte) []byte {
	for i, item := range items {
		if i > 0 {
			out = append(out, between...)
		}
		out = one(out, item)
	}
	return out
}

// AppendString writes a byte that is not UTF-8 as the lone surrogate that
// Python decodes it to in a file name. encoding/json would write them all
// alike, and two shards could then share a key.
func AppendString(out []byte, s string) []byte {
	out = append(out, '"')
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && n == 1:
			out = fmt.Appendf(out, `\udc%02x`, s[0])
		case r == '"' || r == '\\':
			out = append(out, '\\', s[0])
		case r < ' ' || r >= 0x7f && r < 0xa0:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, s[:n]...)
		}
		s = s[n:]
	}
	return append(out, '"')
}
