package cache

import (
	"fmt"
	"path/filepath"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/disk"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/source"
)

// tiers owns the memory tier, the disk tier and the block store that uses them. Each is opened
// when it is first needed, so local plain shards get none of them.
//
// A scan has a store of just the files. The Reader's store takes its place, and finds the
// scan's blocks, since files have the same numbers in both.
type tiers struct {
	cfg     Config
	storage *Storage
	meter   *meter.Meter

	memory *memory.Tier
	disk   *disk.Tier
	store  *blockstore.Store

	sources      int  // how many the disk tier was opened for
	diskUnusable bool // the user has been warned
}

func newTiers(cfg Config, storage *Storage) *tiers {
	if cfg.Group != nil {
		return &tiers{cfg: cfg, storage: storage, meter: &cfg.Group.meter, memory: cfg.Group.memory.View(cfg.Place * sourcesInPlace)}
	}
	return &tiers{cfg: cfg, storage: storage, meter: new(meter.Meter)}
}

// openStore replaces the store, which must not be in use.
func (t *tiers) openStore(files []blockstore.File, compressed []blockstore.Compressed, space *extent.AddressSpace) (*blockstore.Store, error) {
	if t.memory == nil {
		var err error
		t.memory, err = memory.New(t.cfg.Memory)
		if err != nil {
			return nil, err
		}
	}
	if t.store != nil {
		t.store.Close()
	}
	if space.Sources() != t.sources {
		t.sources = space.Sources()
		t.openDisk(t.diskShards(files, compressed, space))
	}
	t.store = blockstore.New(blockstore.Config{
		Files: files, Compressed: compressed, Space: space,
		Memory: t.memory, Disk: t.disk, DecoderMemory: decoderMemory(t.cfg.Memory),
		Timeout: t.storage.client.Timeout(), Available: AvailableMemory, Meter: t.meter, Log: t.storage.log,
	})
	return t.store, nil
}

// diskShards describes each source to the disk tier. It returns nil if none is to be stored.
func (t *tiers) diskShards(files []blockstore.File, compressed []blockstore.Compressed, space *extent.AddressSpace) []disk.Shard {
	storeLocal := t.cfg.Path == Blocks && t.cfg.DiskSize != AutoSize
	anyStored := len(compressed) > 0
	shards := make([]disk.Shard, len(files), len(files)+len(compressed))
	for i, file := range files {
		shards[i].Size = file.Size()
		shards[i].Uncounted = space.Position(i, 0) >= space.End()
		if file.Remote || storeLocal {
			shards[i].ID = file.Name + "\x00" + file.Version()
			shards[i].Fleeting = file.Unversioned
			anyStored = true
		}
	}
	for _, c := range compressed {
		file := files[c.Stream.Source]
		version := fmt.Sprint(file.Version(), Span{c.Stream.Off, c.Stream.End()}, c.Map.ID())
		shards = append(shards, disk.Shard{ID: file.Name + "\x00" + version, Size: c.Map.Size(), Fleeting: file.Unversioned})
	}
	if !anyStored {
		return nil
	}
	return shards
}

// openDisk replaces the disk tier. If none can be had, it warns, and reads go on without one.
func (t *tiers) openDisk(shards []disk.Shard) {
	cfg := t.cfg
	if shards == nil || cfg.Dir == "" || cfg.DiskSize == 0 || t.diskUnusable {
		return
	}
	if cfg.DiskSize == AutoSize && source.OnNetwork(tierDir(cfg.Dir)) {
		t.doWithoutDisk(fmt.Sprintf("the cache directory %s is on a network filesystem, so no shard data is kept there; "+
			"name a local one with [Config.CacheDir], or insist with [Config.DiskSize]", cfg.Dir))
		return
	}
	// The new tier is opened first, so that no other mount evicts the files' blocks in between.
	opened, err := disk.Open(disk.Config{Dir: tierDir(cfg.Dir), Label: cfg.Label, Shards: shards, Bound: cfg.DiskSize, Log: t.storage.log})
	if t.disk != nil {
		t.disk.Yield()
	}
	t.disk = opened
	if err != nil {
		t.doWithoutDisk(fmt.Sprintf("cannot keep shard data in the cache directory (%v); name another with [Config.CacheDir]", err))
	}
}

func (t *tiers) doWithoutDisk(warning string) {
	t.diskUnusable = true
	t.storage.log.Warn(warning)
}

// tierDir is where the disk tier lies. A cache directory may be a user's /scratch,
// so the name is one that their own data would not have.
func tierDir(cacheDir string) string { return filepath.Join(cacheDir, "shardfs-blocks") }

func (t *tiers) close() {
	if t.store != nil {
		t.store.Close()
		t.memory.Close()
	}
	if t.disk != nil {
		t.disk.Close()
	}
}
