package view

import (
	"fmt"
	"unicode/utf8"
)

// sizes returns the content of sizes.json, in shard order.
func (t *Tree) sizes() []byte {
	out := []byte("{")
	for i, shard := range t.cfg.Shards {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendJSONString(append(out, "\n  "...), shard.Name)
		out = fmt.Appendf(out, ": %d", t.cfg.Index.Summary(i).Samples)
	}
	return append(out, "\n}\n"...)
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
