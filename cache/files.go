package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/source"
)

// Files is a fixed list of files, each at the version it had when it was opened. It also owns
// the tiers, so that what a scan has fetched is still there for the Reader. It is safe for
// concurrent use.
type Files struct {
	cfg      Config
	files    []blockstore.File
	partPins map[int][]Pin // of the joined files
	counters *source.Counters
	tiers    *tiers
}

var errNotDirect = errors.New("the direct read path is only for files that are not compressed; use [Config.Path] auto")

// OpenFiles fixes the version of the file at each location. ctx is for this call only.
func OpenFiles(ctx context.Context, storage *Storage, locations []Location, cfg Config) (*Files, error) {
	if cfg.Path == "" || cfg.Path == Kernel {
		cfg.Path = Auto
	}
	cfg.Memory = cmp.Or(cfg.Memory, DefaultMemory())
	if err := cfg.check(locations); err != nil {
		return nil, err
	}
	counters := new(source.Counters)
	if cfg.Group != nil {
		counters = &cfg.Group.counters
	}
	files, partPins, err := openAll(ctx, storage, locations, cfg, counters)
	if err != nil {
		return nil, err
	}
	cfg.Pins = nil // the files have them now
	f := &Files{cfg: cfg, files: files, partPins: partPins, counters: counters, tiers: newTiers(cfg, storage)}
	if f.needBlocks() {
		all := make([]int, len(files))
		for i := range all {
			all[i] = i
		}
		if _, err := f.tiers.openStore(files, nil, extent.NewAddressSpace(f.sizes(), all)); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (cfg Config) check(locations []Location) error {
	if cfg.Memory < MinMemory {
		return fmt.Errorf("the memory bound must be at least %d bytes", MinMemory)
	}
	if cfg.Group != nil && len(locations) != 1 {
		return errors.New("a group takes one file at a time")
	}
	if cfg.Path != Auto && cfg.Path != Direct && cfg.Path != Blocks {
		return fmt.Errorf("unknown read path %q", cfg.Path)
	}
	for _, l := range locations {
		if cfg.Path == Direct && !l.IsLocal() {
			return fmt.Errorf("shard %s: %w", l, errNotDirect)
		}
	}
	return nil
}

// needBlocks reports whether the files are read through a block store even if none is compressed.
func (f *Files) needBlocks() bool { return f.cfg.Path == Blocks || f.cfg.Path == Auto && f.anyRemote() }

func (f *Files) anyRemote() bool {
	return slices.ContainsFunc(f.files, func(file blockstore.File) bool { return file.Remote })
}

func (f *Files) sizes() []int64 {
	sizes := make([]int64, len(f.files))
	for i, file := range f.files {
		sizes[i] = file.Size()
	}
	return sizes
}

func (f *Files) whole(i int) extent.Extent { return extent.Extent{Source: i, Size: f.Size(i)} }

// checkOpened fails for a file that Config.Missing or Config.Unreadable was told of.
func (f *Files) checkOpened(i int) error {
	if f.files[i].File == source.Missing() {
		return fmt.Errorf("shard %s could not be opened: %w", f.files[i].Name, fs.ErrNotExist)
	}
	return nil
}

// Size returns the size of file i.
func (f *Files) Size(i int) int64 { return f.files[i].Size() }

// Version identifies the content of file i at its location. It holds no secret.
func (f *Files) Version(i int) string { return f.files[i].Version() }

// LocalVersion returns what Files.Version would give for a local file that is open.
func LocalVersion(f *os.File) (string, error) { return file.VersionOf(int(f.Fd())) }

// Pins returns the version of each file, or of each of its parts.
func (f *Files) Pins() (pins []Pin) {
	for i, file := range f.files {
		if f.partPins[i] == nil {
			pins = append(pins, file.Pin())
		}
		pins = append(pins, f.partPins[i]...)
	}
	return pins
}

// Remote reports whether file i is fetched across a network into the tiers.
func (f *Files) Remote(i int) bool { return f.files[i].Remote && f.cfg.Path != Direct }

// Close releases the tiers. The files' scanners and their Reader must have been closed.
func (f *Files) Close() { f.tiers.close() }
