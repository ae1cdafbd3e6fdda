package filelist

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"shardfs/fs/internal/order/shuffle"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// This file makes lists from the paths that a user has given.

// A Report says what is odd about a list that was given.
type Report struct {
	Files             int
	Missing, Repeated int
	FirstMissing      string
}

// Add takes a list of files. Its paths are in the first of some columns that names files of the mount.
// A column may have other cells as well, such as its header.
func (c *Catalog) Add(ctx context.Context, name string, columns []iter.Seq[string]) (Report, error) {
	column, places, err := c.locate(ctx, columns)
	if err != nil {
		return Report{}, err
	}
	var first Report
	for i, place := range places {
		report, err := c.addPlaced(name, column, place)
		if err != nil {
			return Report{}, err
		}
		if i == 0 {
			first = report
		}
	}
	return first, nil
}

// addPlaced adds two lists if some files are missing: a script may leave those out, or keep their places.
func (c *Catalog) addPlaced(name string, column iter.Seq[string], place placement) (report Report, err error) {
	var members []index.Node
	extensions := map[string]bool{}
	unresolved := map[int]string{}
	for cell := range column {
		member := c.resolve(place, cell)
		if member == 0 {
			unresolved[len(members)] = cell
		} else {
			extensions[path.Ext(cell)] = true
		}
		members = append(members, member)
	}
	if len(members) > shuffle.MaxLen {
		return report, fmt.Errorf("it has more than %d files", shuffle.MaxLen)
	}

	// A header has no extension. A title may seem to have one, but then comes before all files.
	withMissing := members[:0]
	for i, member := range members {
		extension := path.Ext(unresolved[i])
		if member == 0 && !extensions[extension] && (extension == "" || len(withMissing) == 0) {
			continue
		}
		if member == 0 {
			if report.Missing == 0 {
				report.FirstMissing = unresolved[i]
			}
			report.Missing++
		}
		withMissing = append(withMissing, member)
	}
	report.Files = len(withMissing)
	report.Repeated, err = c.addList(name, withMissing)
	if err == nil && report.Missing > 0 {
		_, err = c.addList(name, slices.DeleteFunc(withMissing, func(member index.Node) bool { return member == 0 }))
	}
	return report, err
}

func (c *Catalog) addList(name string, members []index.Node) (repeated int, err error) {
	l, err := c.newList("the files in "+name, len(members))
	if err != nil {
		return 0, err
	}
	l.isGiven = true
	for i, member := range members {
		if _, isThere := l.Number(member); isThere {
			repeated++
		}
		l.set(i, member)
	}
	c.given = append(c.given, l)
	return repeated, nil
}

// A placement says how a list's paths lead into the mount: from which directory, and without
// how many of their first names. An absolute path starts with names that lie outside the mount.
type placement struct {
	dir   index.Node
	strip int
}

func namesOf(p string) []string { return strings.Split(strings.TrimPrefix(path.Clean(p), "/"), "/") }

// resolve allows for a list in which only some paths are absolute.
func (c *Catalog) resolve(place placement, p string) index.Node {
	names := namesOf(p)
	member := c.lookUp(place, names)
	for strip := 0; member == 0 && strip < len(names) && (place.strip > 0 || path.IsAbs(p)); strip++ {
		member = c.lookUp(placement{place.dir, strip}, names)
	}
	return member
}

// lookUp returns the member that a path leads to, or 0.
func (c *Catalog) lookUp(place placement, names []string) index.Node {
	a := view.Attr{}
	dir := place.dir
	for _, name := range names[min(place.strip, len(names)):] {
		if dir == 0 {
			return 0
		}
		a, _ = c.cfg.Tree.Lookup(dir, name) // an error counts as no such file
		dir = 0
		if a.Mode.IsDir() {
			dir = a.Node
		}
	}
	if !a.Mode.IsRegular() || a.Node < index.MinNode || a.Node.IsShardFile() {
		return 0
	}
	return a.Node
}

// A probe is some paths of a column, by which its placement is found.
type probe struct {
	column iter.Seq[string]
	paths  [][]string
}

// newProbe spreads its paths over the start of a column. It takes only cells that look like paths.
func newProbe(column iter.Seq[string]) probe {
	const cells, paths = 4096, 8
	var start []string
	seen := 0
	for cell := range column {
		if strings.ContainsAny(cell, "./") {
			start = append(start, cell)
		}
		seen++
		if seen == cells {
			break
		}
	}
	p := probe{column: column}
	taken := min(len(start), paths)
	for i := range taken {
		p.paths = append(p.paths, namesOf(start[len(start)-1-i*len(start)/taken]))
	}
	return p
}

// maxPlacements bounds the directories that a list is taken to be relative to, where several have its names.
const maxPlacements = 8

// locate finds the column that has the paths, and the highest directories that they are relative to.
// It strips names from the paths only if they lead nowhere as they are.
func (c *Catalog) locate(ctx context.Context, columns []iter.Seq[string]) (iter.Seq[string], []placement, error) {
	var probes []probe
	for _, column := range columns {
		if p := newProbe(column); len(p.paths) > 0 {
			probes = append(probes, p)
		}
	}
	if len(probes) == 0 {
		return nil, nil, errors.New("it has no paths; write one on each line, such as cat/001.jpg")
	}
	const deepestMountPoint = 32
	for _, maxStrip := range []int{0, deepestMountPoint} {
		for level := []index.Node{view.Root}; len(level) > 0; {
			for _, p := range probes {
				if places := c.bestPlacements(p, level, maxStrip); places != nil {
					return p.column, places, nil
				}
			}
			var err error
			level, err = c.subdirectories(ctx, level)
			if err != nil {
				return nil, nil, err
			}
		}
	}
	example := strings.Join(probes[min(1, len(probes)-1)].paths[0], "/")
	return nil, nil, fmt.Errorf("its paths (such as %.200q) name no files of the mount; "+
		"they must be absolute, or all relative to one directory of it", example)
}

// bestPlacements returns those among some directories by which most of a probe's paths lead to
// files. It returns none unless half of them do. Of two that lead to the same files, it returns the first.
func (c *Catalog) bestPlacements(p probe, dirs []index.Node, maxStrip int) (best []placement) {
	mostFound := (len(p.paths) + 1) / 2
	longest := len(slices.MaxFunc(p.paths, func(a, b []string) int { return len(a) - len(b) }))
	var seen [][]index.Node
	for strip := 0; strip <= maxStrip && strip < longest; strip++ {
		for _, dir := range dirs {
			place := placement{dir, strip}
			var found []index.Node
			for _, names := range p.paths {
				if member := c.lookUp(place, names); member != 0 {
					found = append(found, member)
				}
			}
			if len(found) > mostFound {
				mostFound = len(found)
				best = nil
			}
			isNew := !slices.ContainsFunc(seen, func(other []index.Node) bool { return slices.Equal(other, found) })
			if len(found) == mostFound && isNew && len(best) < maxPlacements {
				best = append(best, place)
				seen = append(seen, found)
			}
		}
	}
	return best
}

// subdirectories goes from the root only into the views that a loader may walk.
func (c *Catalog) subdirectories(ctx context.Context, dirs []index.Node) (below []index.Node, err error) {
	if dirs[0] == view.Root && !slices.Contains(c.cfg.Views, view.Root) {
		return c.cfg.Views, nil
	}
	for _, dir := range dirs {
		err := c.cfg.Tree.List(dir, 0, func(_ string, a view.Attr, _ uint64) bool {
			if a.Mode.IsDir() {
				below = append(below, a.Node)
			}
			return true
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return below, nil
}
