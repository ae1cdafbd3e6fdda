// Package reindex writes the portable index of a dataset. It owns where that goes, and the
// checks that keep it from replacing what it should not. The content is the index package's.
package reindex

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Report describes the index that has been written. It converts to an fs.IndexReport.
type Report struct {
	Path           string
	Shards         int
	Samples, Files int64
}

// Run reads the shards whole, and writes their index to a file or into a directory. If output
// is empty, it goes into the directory that the shards share.
func Run(ctx context.Context, cfg dataset.Config, output string) (Report, error) {
	return write(ctx, cfg, "", output)
}

// Merge is Run with the scans that WritePart has left in a directory.
func Merge(ctx context.Context, cfg dataset.Config, partsDir, output string) (Report, error) {
	return write(ctx, cfg, partsDir, output)
}

func resolve(ctx context.Context, cfg dataset.Config) (*dataset.Source, error) {
	cfg.Cache = cache.Config{Memory: cache.MinMemory} // nothing is read twice
	return dataset.Resolve(ctx, cfg)
}

func write(ctx context.Context, cfg dataset.Config, partsDir, output string) (Report, error) {
	src, err := resolve(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	defer src.Close()
	output, err = outputPath(src, output)
	if err != nil {
		return Report{}, err
	}
	d, err := scan(ctx, src, partsDir)
	if err != nil {
		return Report{}, err
	}
	defer d.Close()
	d.WarnOfOddities()
	if err := d.Index.Export(output); err != nil {
		return Report{}, cannotWrite(output, err)
	}
	l, err := d.Index.Labelling()
	if err == nil && cfg.Label != "" && l.Unlabelled > 0 {
		cfg.Log.Warn(fmt.Sprintf("[Config.Label] %s: %s", cfg.Label, dataset.DescribeUnlabelled(l)))
	}
	total := d.Index.Total()
	return Report{output, len(d.Shards), total.Samples, total.Files}, nil
}

// newPolicy only warns of shards that the old index lists and that are gone, since indexing
// again is how a shard is removed on purpose. A tar that may be cut is no proof of purpose.
func newPolicy(cfg dataset.Config) dataset.Policy {
	policy := dataset.DefaultPolicy(cfg)
	policy.GoneFromDir = func(at cache.Location, names []string, _ func() error) error {
		cfg.Log.Warn(fmt.Sprintf("%s listed %d shards that are gone (first: %s)", at, len(names), names[0]))
		return nil
	}
	policy.GoneFromTar = func(name string, tarMayBeCut bool, usual error) error {
		if tarMayBeCut {
			return usual
		}
		cfg.Log.Warn(fmt.Sprintf("the portable index listed %s, which is gone", name))
		return nil
	}
	return policy
}

func newRoster(ctx context.Context, src *dataset.Source) (*dataset.Roster, error) {
	policy := newPolicy(src.Config)
	counts, err := dataset.ReadCounts(src, policy)
	if err != nil {
		return nil, err
	}
	indexes, err := dataset.FindIndexesToReplace(src)
	if err != nil {
		return nil, err
	}
	for _, file := range indexes.Invalid {
		if file.At.Dir().String() != src.Set.Dir.String() { // else it is about to be replaced
			dataset.WarnOfInvalidIndex(src.Config.Log, file)
		}
	}
	return dataset.RosterOf(ctx, src, counts, indexes, policy)
}

// scan indexes the shards with a checksum for every member. It takes them from the parts in a directory, unless that is "".
func scan(ctx context.Context, src *dataset.Source, partsDir string) (*dataset.Dataset, error) {
	roster, err := newRoster(ctx, src)
	if err != nil {
		return nil, err
	}
	all, err := roster.SelectAll(ctx)
	if err != nil {
		return nil, err
	}
	cfg, err := all.IndexConfig()
	cfg.Checksums = true
	if err == nil && partsDir != "" {
		cfg.Parts, err = findParts(partsDir, roster, all.Stamps())
	}
	var d *dataset.Dataset
	if err == nil {
		d, err = all.Index(ctx, cfg)
	}
	if err != nil {
		all.Files.Close()
	}
	return d, err
}

// outputPath returns the file to write. It fails now for what would otherwise fail after a long scan.
func outputPath(src *dataset.Source, output string) (string, error) {
	if output == "" {
		dir := src.Set.Dir
		if !dir.IsLocal() {
			return "", fmt.Errorf("shardfs does not write to %s; name a file with [WriteIndex.output], and upload that as %s",
				dir, dir.Join(shardset.IndexName))
		}
		if err := checkNoneDropped(src); err != nil {
			return "", err
		}
		output = dir.Path()
	}
	if osutil.IsDir(output) || strings.HasSuffix(output, "/") {
		output = filepath.Join(output, shardset.IndexName)
	}
	if err := checkWritable(output); err != nil {
		return "", cannotWrite(output, err)
	}
	return output, nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; name another place with [WriteIndex.output]", path, osutil.Cause(err))
}

// checkNoneDropped keeps an index of some shards from replacing one of them all, which is
// the record by which a mount finds a shard missing.
func checkNoneDropped(src *dataset.Source) error {
	census := src.TakeCensus()
	for _, name := range src.IndexedNames() {
		if census.IsLeftOut(src.Set.Dir.Join(name)) {
			return fmt.Errorf("%s also describes %s, which would be dropped from it; "+
				"index the whole directory, or name a file with [WriteIndex.output]", src.Set.Dir.Join(shardset.IndexName), name)
		}
	}
	return nil
}

// checkWritable also keeps a mistyped output from replacing a shard.
func checkWritable(path string) error {
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if info.Mode().IsRegular() && (info.Size() == 0 || filepath.Ext(path) == ".index" || isPortable(path)) {
		return nil
	}
	return errors.New("it exists and is not an index")
}

func isPortable(path string) bool {
	portable, err := index.OpenPortable(path)
	if err == nil {
		portable.Close()
	}
	return err == nil
}
