package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// prose returns a page without its code blocks.
func prose(t *testing.T, path string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(string(readFile(t, path)), "")
}

// anchorsOf returns the anchors that GitHub gives the headings of a page.
func anchorsOf(t *testing.T, path string) (anchors []string) {
	t.Helper()
	for _, heading := range headingLine.FindAllStringSubmatch(prose(t, path), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestTheLinksOfTheManualResolve(t *testing.T) {
	t.Parallel()
	readme := filepath.Join(tools.Checkout(), "README.md")
	pages := must(filepath.Glob(filepath.Join(tools.Checkout(), "docs", "*.md")))
	for _, page := range pages {
		if link := "(docs/" + filepath.Base(page) + ")"; !strings.Contains(prose(t, readme), link) {
			t.Errorf("the README has no link %s", link)
		}
	}
	for _, page := range append(pages, readme) {
		for _, link := range markdownLink.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if anchor != "" && !slices.Contains(anchorsOf(t, target), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", page, link[1])
			}
		}
	}
}

// The page has three kinds of block: a Python file whose first line gives its name,
// commands, and the output of the commands before it. Some task pages go on from its files.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision"), t.TempDir()
	check(t, os.Symlink(mountPoint(t), filepath.Join(dir, "mnt")))
	path := filepath.Dir(shardfs) + ":" + filepath.Dir(python) + ":" + os.Getenv("PATH")
	pageOf := func(name string) string { return string(readFile(t, filepath.Join(tools.Checkout(), "docs", name))) }
	runPage(t, pageOf("getting-started.md"), dir, path)
	equal(t, "what is left in the mount point", len(list(t, filepath.Join(dir, "mnt")+"/")), 0)
	for _, name := range []string{"classes.md", "looking.md"} {
		runPage(t, pageOf(name), dir, path)
		succeed(t, shardfs, "unmount", filepath.Join(dir, "mnt"))
	}
	beforeClusters, _, _ := strings.Cut(pageOf("indexing.md"), "## Slurm")
	runPage(t, beforeClusters, dir, path)
}

func runPage(t *testing.T, page, dir, path string) {
	// Sizes and losses depend on the libraries' versions, and ls makes columns only on a terminal.
	varying := regexp.MustCompile(`(size:|loss) [0-9.]+`)
	stable := func(output string) string {
		return fmt.Sprint(strings.Fields(varying.ReplaceAllString(output, "$1")))
	}
	var commands, output string
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		language, text := block[1], block[2]
		switch {
		case language == "python":
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
			writeFile(t, filepath.Join(dir, name), []byte(text))
		case language == "sh":
			commands = strings.Replace(text, "mkdir mnt\n", "", 1)
			output = shell(t, `cd "$1"; PATH=$2; set +o pipefail`+"\n"+commands, dir, path)
		case strings.HasPrefix(commands, "shardfs status"): // its figures differ from run to run
			mentions(t, output, "4 shards, 1,200 samples", "0 errors", "Readers are")
		default:
			equal(t, "the output of "+commands, stable(output), stable(text))
		}
	}
}
