package doctor

// Settings are for one dataset on one machine.
type Settings struct {
	// Cache is "page cache" for plain local shards, and else "disk cache".
	Cache        string `json:"cache"`
	ContentBytes int64  `json:"content_bytes"`
	CacheBytes   int64  `json:"cache_bytes"`
	Fits         bool   `json:"fits"`

	ReadPath string `json:"read_path"` // "kernel" where that would help, and else "auto"

	Order string `json:"order"` // "shuffle" or "epoch plans"
	Plan  string `json:"plan"`  // the extension of the plans to use

	Workers           int64 `json:"num_workers"`
	PersistentWorkers bool  `json:"persistent_workers,omitempty"`
	PrefetchFactor    int   `json:"prefetch_factor,omitempty"`
	AdvisedWorkers    int64 `json:"advised_workers"`

	World         int64 `json:"world"`
	BatchSize     int64 `json:"batch_size"`
	Steps         int64 `json:"steps_per_epoch"`
	StepsDropLast int64 `json:"steps_per_epoch_drop_last"`

	// These are for streaming loaders. The buffer is each worker's, and 0 for none.
	ShuffleShards bool  `json:"shuffle_shards"`
	SampleBuffer  int64 `json:"sample_buffer"`
}

const (
	// With fewer workers, a round trip to the daemon leaves cores idle.
	leastWorkers, mostWorkers = 4, 16

	// Shuffling fewer than fewShards mixes too little to matter. Shuffling manyShards or more is
	// enough without a buffer of samples.
	fewShards, manyShards = 100, 1000

	leastBuffer = 1000

	// Beside reading a larger sample, a round trip to the daemon costs little.
	largeSample = 1 << 20
)

func advise(d facts, r *Report, job Job) Settings {
	s := Settings{
		Cache: "disk cache", ContentBytes: d.Content, CacheBytes: d.Room, Fits: d.Content <= d.Room, Order: "shuffle", Plan: "txt",
		Workers: job.Workers, World: job.World, BatchSize: job.BatchSize,
		AdvisedWorkers: min(max(d.Cores/min(job.World, 8), leastWorkers), mostWorkers), // a node has about 8 ranks at most
	}
	if d.InPageCache {
		s.Cache = "page cache"
	}
	s.ReadPath = "auto"
	if d.KernelCanServe && r.SampleBytes.Mean <= largeSample {
		s.ReadPath = "kernel"
	}
	if !s.Fits {
		s.Order = "epoch plans"
	}
	samples := d.Index.Samples(d.Labelled).Len()
	if d.Labelled {
		s.Plan = "idx"
	}
	if s.Workers == AnyWorkers {
		s.Workers = s.AdvisedWorkers
	}
	if s.Workers > 0 {
		s.PersistentWorkers = true
		s.PrefetchFactor = 4
	}
	ofRank := (samples + s.World - 1) / s.World
	s.Steps = (ofRank + s.BatchSize - 1) / s.BatchSize
	s.StepsDropLast = ofRank / s.BatchSize

	// A buffer of two shards mixes across their ends. All buffers share a quarter of the memory.
	s.ShuffleShards = r.Shards >= fewShards
	if r.Shards < manyShards {
		affordable := d.Memory / 4 / (max(s.Workers, 1) * min(s.World, 8)) / max(r.SampleBytes.Mean, 1)
		s.SampleBuffer = max(min(roundDown(min(max(2*r.ShardSamples.Max, leastBuffer), affordable)), r.Samples), 1)
	}
	return s
}

// roundDown keeps two digits.
func roundDown(n int64) int64 {
	unit := int64(1)
	for n/unit >= 100 {
		unit *= 10
	}
	return n / unit * unit
}
