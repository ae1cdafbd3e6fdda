package cache

import (
	"time"

	"shardfs/cache/internal/disk"
)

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
