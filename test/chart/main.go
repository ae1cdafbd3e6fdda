// Command chart draws the README's figures as SVG, from what make bench has left.
//
//	go run ./test/chart metrics/RUN-NAME > docs/speed.svg
package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"log"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"shardfs/cmd/results"
)

// A panel has the contenders of one row whose names end in a suffix.
type panel struct{ row, suffix, title string }

var panels = []panel{
	{"predict-distributed", "", "A stock DataLoader on a slow store, 110 KB samples, no room to cache"},
	{"store-shuffled", "", "The same samples, shuffled, into an empty disk cache"},
	{"store-pairs", "", "8 KB samples of two files from that store, in order"},
	{"imagefolder", "", "ImageFolder decoding local JPEGs"},
	{"small", ", epoch 1", "8 KB local files in the page cache, shuffled, first epoch"},
	{"small-no-ioctl", ", epoch 2", "The same with Python 3.14, second epoch"},
}

const (
	columns, panelWidth = 2, 440
	nameWidth, barWidth = 100, 260
	lineHeight, top     = 21, 36
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: chart metrics/RUN-NAME")
	}
	var body strings.Builder
	y := top
	for line := range slices.Chunk(panels, columns) {
		most := 0
		for column, p := range line {
			bars, err := p.draw(&body, os.Args[1], 16+column*panelWidth, y)
			most = max(most, bars)
			if err != nil {
				log.Fatal(err)
			}
		}
		y += (most + 2) * lineHeight
	}
	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="20" fill="#666">Samples a second. Each panel has its own scale. webdataset always streams in order.</text>
%s</svg>
`, 16+columns*panelWidth, y, &body)
}

func rate(p results.Phase) float64 {
	return cmp.Or(p.Figures["samples_per_second"], p.Figures["files_per_second"], p.Figures["images_per_second"])
}

func (p panel) draw(out *strings.Builder, prefix string, x, y int) (bars int, err error) {
	run, err := results.Read(prefix + "-" + p.row)
	if err != nil {
		return 0, err
	}
	phases := slices.DeleteFunc(run.Summary.Phases, func(phase results.Phase) bool {
		isWholeEpoch := rate(phase) > 0 && !strings.Contains(phase.Name, "recognised")
		return !isWholeEpoch || !strings.HasSuffix(phase.Name, p.suffix)
	})
	if len(phases) < 2 {
		return 0, errors.New(run.Path + " has no peers")
	}
	slices.SortFunc(phases, func(a, b results.Phase) int { return cmp.Compare(rate(b), rate(a)) })
	fmt.Fprintf(out, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", x, y+14, p.title)
	for _, phase := range phases {
		y += lineHeight
		name := strings.TrimSuffix(phase.Name, p.suffix)
		colour := "#aab"
		width := 1 + int(barWidth*rate(phase)/rate(phases[0]))
		switch name {
		case "shardfs", "shardfs, kernel":
			colour = "#0072b2"
		case "streaming":
			name = "webdataset"
		}
		fmt.Fprintf(out, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="16" fill="%s"/><text x="%d" y="%[2]d">%[9]s</text>`+"\n",
			x, y+13, html.EscapeString(name), x+nameWidth, y+1, width, colour, x+nameWidth+width+6, humanize.Commaf(math.Round(rate(phase))))
	}
	return len(phases), nil
}
