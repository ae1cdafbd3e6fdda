package report

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// The name of a figure gives its label and its unit, so that those of a later release show too.

func isRate(figure string) bool { return strings.HasSuffix(figure, "_per_second") }

func isShare(figure string) bool { return strings.HasSuffix(figure, "_share") }

// rank puts the figures first that people look for.
func rank(figure string) int {
	switch {
	case figure == "bytes_per_second":
		return 1
	case isRate(figure):
		return 0
	case isShare(figure), strings.HasPrefix(figure, "cost_"):
		return 2
	case strings.HasSuffix(figure, "seconds"):
		return 3
	}
	return 4
}

func label(figure string) string {
	if figure == "seconds" {
		return "time"
	}
	figure = strings.TrimSuffix(strings.TrimSuffix(figure, "_seconds"), "_share")
	return strings.NewReplacer("_per_second", " a second", "_", " ").Replace(figure)
}

func amount(figure string, v float64) string {
	switch {
	case strings.HasSuffix(strings.TrimSuffix(figure, "_per_second"), "bytes"):
		return scaled(v, 1024, "B", "KiB", "MiB", "GiB", "TiB")
	case strings.HasSuffix(figure, "seconds") && v > 0 && v < 1:
		return scaled(v*1e9, 1000, "ns", "µs", "ms")
	case strings.HasSuffix(figure, "seconds"):
		return digits(v) + " s"
	case isShare(figure):
		return strconv.FormatFloat(100*v, 'f', 1, 64) + "%"
	}
	return digits(v)
}

func scaled(v, step float64, units ...string) string {
	for ; math.Round(v) >= step && len(units) > 1; units = units[1:] {
		v /= step
	}
	return digits(v) + " " + units[0]
}

// digits rounds to three significant digits, but keeps all that come before the point.
func digits(v float64) string {
	if math.Abs(v) >= 100 {
		return humanize.Commaf(math.Round(v))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
