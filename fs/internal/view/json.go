package view

import (
	"fmt"
	"unicode/utf8"
)

// sizesJSON maps each shard's name to its samples, in shard order.
func sizesJSON(shards []listed) []byte {
	out := appendJoined([]byte("{"), shards, ",", func(out []byte, s listed) []byte {
		return fmt.Appendf(appendJSONString(append(out, "\n  "...), s.name), ": %d", s.samples)
	})
	return append(out, "\n}\n"...)
}

func appendJoined[T any](out []byte, items []T, between string, one func([]byte, T) []byte) []byte {
	for i, item := range items {
		if i > 0 {
			out = append(out, between...)
		}
		out = one(out, item)
	}
	return out
}

// appendJSONString writes a byte that is not UTF-8 as the lone surrogate that
// Python decodes it to in a file name. encoding/json would write them all
// alike, and two shards could then share a key.
func appendJSONString(out []byte, s string) []byte {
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
