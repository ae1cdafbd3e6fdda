package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"shardfs/fs"
)

// An Order is that of the samples in an epoch.
type Order string

// Sequential is by name, and Shuffled is anew for each epoch. Planned follows a list.
const (
	Sequential Order = "sequential"
	Shuffled   Order = "shuffled"
	Planned    Order = "plan"
)

// MountPlan is where a mount has the plans of a job of one rank.
const MountPlan = "epochs/{seed}/{epoch}/0-of-1.txt"

// order returns an epoch's files. The time to read a plan counts for the epoch, since that is a read of the storage too.
func (l *Loader) order(p *phase, files []string, epoch int64) (names []string, err error) {
	switch l.Order {
	case Sequential:
		return files, nil
	case Shuffled:
		return shuffled(files, p.random(epoch)), nil
	}
	plan := strings.NewReplacer("{seed}", strconv.FormatUint(p.Seed, 10), "{epoch}", strconv.FormatInt(epoch, 10)).Replace(l.Plan)
	if l.Plan == MountPlan {
		plan = p.path(plan)
	}
	var text []byte
	err = p.timed(func() (err error) {
		began := time.Now()
		text, err = os.ReadFile(plan)
		p.workers[0].note("plan", began, 1, int64(len(text)), "")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the plan: %w; run on the top of a shardfs mount, or name a list of files with --plan", err)
	}
	names, err = parsePlan(text, filepath.Ext(plan), p.Dir, p.Alias)
	if err != nil {
		return nil, fmt.Errorf("the plan %s %w", plan, err)
	}
	return names, nil
}

// parsePlan takes a path from each line, and makes it relative to dir.
func parsePlan(data []byte, extension, dir, alias string) (names []string, err error) {
	if extension == ".idx" {
		return nil, errors.New("has numbers and no paths; use the .txt beside it")
	}
	text, err := fs.DecodeText(data)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	for name := range strings.SplitSeq(text, "\n") {
		if tab := strings.LastIndexByte(name, '\t'); tab >= 0 && extension == ".tsv" {
			name = name[:tab]
		}
		name = strings.TrimRight(name, " \t")
		if filepath.IsAbs(name) {
			if below, _ := filepath.Rel(alias, name); filepath.IsLocal(below) {
				name = below
			} else {
				name, _ = filepath.Rel(dir, name) // both are absolute
			}
		}
		if name == "" {
			continue
		}
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("names %s, which is not below %s", filepath.Join(dir, name), dir)
		}
		names = append(names, filepath.Clean(name))
	}
	if len(names) == 0 {
		return nil, errors.New("names no file")
	}
	return names, nil
}
