package fs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// An IndexReport describes a portable index that has been written.
type IndexReport struct {
	Path    string `json:"path"`
	Shards  int    `json:"shards"`
	Samples int64  `json:"samples"`
	Files   int64  `json:"files"`
}

// WriteIndex reads the shards whole and writes their portable index to output,
// which may be a directory. By default that is the one the shards share.
func WriteIndex(ctx context.Context, cfg Config, output string) (IndexReport, error) {
	cfg.Cache = cache.Config{Memory: cache.MinMemory} // nothing is read twice
	d, err := findDataset(ctx, cfg, true)
	if err != nil {
		return IndexReport{}, err
	}
	defer d.close()
	if output == "" {
		if output = d.set.Dir.Path(); !d.set.Dir.IsLocal() {
			return IndexReport{}, fmt.Errorf("shardfs does not write to %s; name a file with [WriteIndex.output], and upload that as %s", d.set.Dir, d.set.Dir.Join(shardset.IndexName))
		}
		if err := d.checkNoneDropped(); err != nil {
			return IndexReport{}, err
		}
	}
	if info, err := os.Stat(output); err == nil && info.IsDir() || strings.HasSuffix(output, "/") {
		output = filepath.Join(output, shardset.IndexName)
	}
	cannotWrite := func(err error) error {
		return fmt.Errorf("cannot write %s: %w; name another place with [WriteIndex.output]", output, cause(err))
	}
	if err := checkOutput(output); err != nil {
		return IndexReport{}, cannotWrite(err)
	}

	if err := d.open(ctx); err != nil {
		return IndexReport{}, err
	}
	if err := d.index.Export(output); err != nil {
		return IndexReport{}, cannotWrite(err)
	}
	if l, err := d.index.Labelling(); err == nil && cfg.Label != "" && l.Unlabelled > 0 {
		cfg.Log.Warn(fmt.Sprintf("[Config.Label] %s: %s", cfg.Label, describeLack(l)))
	}
	total := d.index.Total()
	return IndexReport{output, len(d.shards), total.Samples, total.Files}, nil
}

// checkNoneDropped keeps an index of some shards from replacing one of them all,
// which is the record by which a mount finds a shard missing.
func (d *dataset) checkNoneDropped() error {
	at := d.set.Dir.Join(shardset.IndexName)
	old := d.sidecars.indexAt(at).content
	if old == nil {
		return nil
	}
	c := takeCensus(d.set)
	for _, name := range old.Names() {
		if l := d.set.Dir.Join(name); !c.present[l.String()] && c.exists(l) {
			return fmt.Errorf("%s also describes %s, which would be dropped from it; index the whole directory, or name a file with [WriteIndex.output]", at, name)
		}
	}
	return nil
}

// checkOutput fails before a long scan what would fail after it, and keeps a
// slip of the hand from replacing a shard.
func checkOutput(path string) error {
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		replaceable := info.Size() == 0 || filepath.Ext(path) == ".index" || isPortable(path)
		if !info.Mode().IsRegular() || !replaceable {
			return errors.New("it exists and is not an index")
		}
	}
	return nil
}

func isPortable(path string) bool {
	portable, err := index.OpenPortable(path)
	if err == nil {
		portable.Close()
	}
	return err == nil
}
