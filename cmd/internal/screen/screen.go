// Package screen lays reports out for people to read.
package screen

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"shardfs/cmd/internal/console"
)

const (
	width      = 100
	labelWidth = 12
)

// Size gives bytes in binary units.
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func count(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(n) + " " + many
}

// A page is lines in which nothing from a dataset can drive the terminal.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(console.Printable(fmt.Sprintf(format, args...)), " ") + "\n")
}

// hang wraps text to the right of a label.
func (p *page) hang(label string, indent int, format string, args ...any) {
	line := fmt.Sprintf("%-*s", indent-1, label)
	for word := range strings.SplitSeq(console.Printable(fmt.Sprintf(format, args...)), " ") {
		if n := utf8.RuneCountInString(line); n > indent && n+1+utf8.RuneCountInString(word) > width {
			p.line("%s", line)
			line = strings.Repeat(" ", indent-1)
		}
		line += " " + word
	}
	p.line("%s", line)
}

func (p *page) item(label, format string, args ...any) { p.hang(label, labelWidth, format, args...) }
