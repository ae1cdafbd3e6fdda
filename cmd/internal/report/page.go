package report

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"os"

	"shardfs/cmd/internal/atomicfile"
	"shardfs/cmd/results"
)

//go:embed page.html
var pageText string

// mark is near the start of every page.
const mark = `<meta name="generator" content="shardfs bench compare">`

// The page has so many colours, and then uses them again with dashes.
const colours = 7

// WritePage writes a page that loads nothing and has no script. It replaces only one of its own.
func WritePage(path string, runs []results.Run) error {
	info, err := os.Stat(path)
	isEmpty := errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
	if !isEmpty && !IsPage(path) {
		return fmt.Errorf("%s is there already and is not a report; name another with --report", path)
	}
	// It is parsed here and not at the start, which every mount would pay for.
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"style": func(run int) string { return fmt.Sprintf("c%d d%d", run%colours, run/colours%3) },
	}).Parse(pageText))
	var text bytes.Buffer
	if err := page.Execute(&text, groupsOf(runs)); err != nil {
		return err
	}
	return atomicfile.Write(path, text.Bytes())
}

// IsPage reports whether WritePage wrote a file.
func IsPage(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 512)) // what cannot be read has no mark
	return bytes.Contains(start, []byte(mark))
}
