package reindex

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/osutil"
	"shardfs/index"
)

// This file divides the scans among the parts of a job. Part K of N takes every Nth shard from the Kth on.

// MaxParts keeps a merge, which has all parts open, within the usual limits of a process.
const MaxParts = 10_000

func partName(number, parts int) string { return fmt.Sprintf("part-%d-of-%d.index", number, parts) }

var partPattern = regexp.MustCompile(`^part-\d+-of-(\d+)\.index$`)

func everyNth[T any](all []T, first, n int) (some []T) {
	for i := first; i < len(all); i += n {
		some = append(some, all[i])
	}
	return some
}

// describeJob covers the shards' names, and the settings that a scan depends on. It leaves out
// where the shards are, which may differ between machines.
func describeJob(roster *dataset.Roster) string {
	cfg := roster.Source.Config
	field, isField := strings.CutPrefix(cfg.Label, "json:")
	hash := sha256.New()
	fmt.Fprintln(hash, cfg.LastDot, cfg.Nested, isField)
	if isField {
		fmt.Fprintf(hash, "%q\n", field)
	}
	for _, shard := range roster.Shards {
		fmt.Fprintf(hash, "%q\n", shard.Name)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func newPart(dir, job string, number, parts int, stamps []string) index.Part {
	name := partName(number, parts)
	return index.Part{Path: filepath.Join(dir, name), Job: job + name, Stamps: stamps}
}

// WritePart scans one of several parts of the shards, and writes that into a directory.
func WritePart(ctx context.Context, cfg dataset.Config, number, parts int, dir string) (Report, error) {
	if number < 0 || number >= parts || parts > MaxParts {
		return Report{}, fmt.Errorf("there is no part %d of %d: parts count from 0, and there may be %d", number, parts, MaxParts)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Report{}, cannotWrite(dir, err)
	}
	src, err := resolve(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	defer src.Close()
	roster, err := newRoster(ctx, src)
	if err != nil {
		return Report{}, err
	}
	own, err := roster.Select(ctx, everyNth(roster.All(), number, parts), dataset.Opening{})
	if err != nil {
		return Report{}, err
	}
	defer own.Files.Close()
	part := newPart(dir, describeJob(roster), number, parts, own.Stamps())
	if err := checkWritable(part.Path); err != nil {
		return Report{}, cannotWrite(part.Path, err)
	}
	indexCfg, err := own.IndexConfig()
	if err != nil {
		return Report{}, err
	}
	indexCfg.Checksums = true
	total, err := index.WritePart(ctx, indexCfg, part)
	return Report{part.Path, len(own.Shards), total.Samples, total.Files}, err
}

// findParts returns what the parts in a directory must be, given the stamps of all shards. It checks that they are there.
func findParts(dir string, roster *dataset.Roster, stamps []string) ([]index.Part, error) {
	count, present, err := countParts(dir)
	if err != nil {
		return nil, err
	}
	job := describeJob(roster)
	var parts []index.Part
	var missing []string
	for number := range count {
		parts = append(parts, newPart(dir, job, number, count, everyNth(stamps, number, count)))
		if !present[partName(number, count)] {
			missing = append(missing, strconv.Itoa(number))
		}
	}
	if len(missing) > 0 {
		first, _ := strconv.Atoi(missing[0])
		return nil, fmt.Errorf("part %s is missing; run the parts with these numbers again: %s", parts[first].Path, strings.Join(missing, ","))
	}
	return parts, nil
}

// countParts returns how many parts the job in a directory has, and the names of those that are there.
func countParts(dir string) (count int, present map[string]bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, nil, fmt.Errorf("cannot read the parts in %s: %w", dir, osutil.Cause(err))
	}
	present = map[string]bool{}
	first := ""
	for _, entry := range entries {
		match := partPattern.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		of, _ := strconv.Atoi(match[1]) // one that is too large is refused below
		if first == "" {
			first = entry.Name()
			count = of
		}
		if of != count {
			return 0, nil, fmt.Errorf("%s has parts of two jobs, %s and %s; remove those of the old one", dir, first, entry.Name())
		}
		present[entry.Name()] = true
	}
	if count < 1 || count > MaxParts {
		return 0, nil, fmt.Errorf("%s has no file such as %s; write them with [WriteIndexPart]", dir, partName(0, 8))
	}
	return count, present, nil
}
