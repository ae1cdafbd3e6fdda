package cache

import (
	"fmt"
	"path/filepath"
	"time"

	"shardfs/cache/internal/disk"
	"shardfs/cache/internal/source"
)

// tierDir is where the disk tier lies. A cache directory may be a user's /scratch,
// so the name is none that their own data could have.
func tierDir(cacheDir string) string { return filepath.Join(cacheDir, "shardfs-blocks") }

// reopenDisk opens the disk tier for the sources that there now are, unless there
// is to be none or none can be had.
func (b *blocks) reopenDisk() {
	s, cfg, auto := b.shards, b.cfg, b.cfg.DiskSize == AutoSize
	stored, wanted := make([]disk.Shard, len(s.sources)), false
	for i, src := range s.sources {
		d, isDecoded := src.(*decoded)
		if stored[i].Size = src.Size(); !isDecoded && !s.far[i] && (auto || cfg.Path != Blocks) {
			continue
		}
		stored[i].ID, wanted = s.locations[i].String()+"\x00"+src.Version(), true
		file, _ := src.(source.File)
		if stored[i].Fleeting = file.Unversioned; isDecoded {
			stored[i].Fleeting, stored[d.stream.source].Uncounted = stored[d.stream.source].Fleeting, true
		}
	}
	if !wanted || cfg.Dir == "" || cfg.DiskSize == 0 {
		return
	}
	if auto && source.OnNetwork(tierDir(cfg.Dir)) {
		b.doWithoutDisk(fmt.Sprintf("the cache directory %s is on a network filesystem, so no shard data is kept there; "+
			"name a local one with [Config.CacheDir], or insist with [Config.DiskSize]", cfg.Dir))
		return
	}
	tier, err := disk.Open(disk.Config{Dir: tierDir(cfg.Dir), Label: cfg.Label, Shards: stored, Bound: cfg.DiskSize, Log: b.log})
	if b.disk != nil {
		b.disk.Yield()
	}
	if b.disk = tier; err != nil {
		b.doWithoutDisk(fmt.Sprintf("cannot keep shard data in the cache directory (%v); name another with [Config.CacheDir]", err))
	}
}

func (b *blocks) doWithoutDisk(warning string) {
	b.cfg.DiskSize = 0
	b.log.Warn(warning)
}

// Stored describes the shard data in a cache directory.
type Stored struct {
	Bytes    int64           `json:"bytes"`
	Datasets []StoredDataset `json:"datasets"` // the latest first; they may share shards
}

// A StoredDataset is the shards of one mount, past or present.
type StoredDataset struct {
	Location    string    `json:"location"`
	Shards      int       `json:"shards"`
	Bytes       int64     `json:"bytes"`
	CachedBytes int64     `json:"cached_bytes"`
	LastUsed    time.Time `json:"last_used"`
	InUse       bool      `json:"in_use"`
}

// ListStored describes the shard data in a cache directory.
func ListStored(cacheDir string) (Stored, error) {
	datasets, held, err := disk.List(tierDir(cacheDir))
	s := Stored{Bytes: held, Datasets: []StoredDataset{}}
	for _, d := range datasets {
		s.Datasets = append(s.Datasets, StoredDataset{d.Label, d.Shards, d.Size, d.Held, d.LastUsed.Truncate(time.Second), d.InUse})
	}
	return s, err
}

// ClearStored removes all shard data from a cache directory, and returns how many
// bytes that was. Live mounts fetch what they need again.
func ClearStored(cacheDir string) (int64, error) { return disk.Clear(tierDir(cacheDir)) }
