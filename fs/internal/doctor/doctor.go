// Package doctor describes a dataset from its index, finds what would hurt a
// training run, and works out settings for loading it. It looks for no damage (verify),
// and does not lay out its report for a terminal.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/kernelpath"
	"shardfs/index"
)

// A Job is how a dataset is going to be read.
type Job struct {
	Workers   int64 // of each rank's DataLoader, or AnyWorkers
	World     int64
	BatchSize int64 // of each rank
}

// AnyWorkers leaves their number to the advice.
const AnyWorkers = -1

// facts is what the doctor goes by: the index, the shards and this machine.
type facts struct {
	Index  *index.Index
	Shards []index.Shard

	// Sequential lists the shards that are compressed so that they cannot seek.
	Sequential []string

	// Gaps says which shards seem to be missing, if any do.
	Gaps string

	// Splits says how to mount each, if a directory holds several.
	Splits string

	// Disagreement gives an example, if the directories number their classes differently.
	Disagreement string

	// Labelled says that a mount has classes/.
	Labelled bool

	// Content is the bytes that a shuffle reads, and Room how many of them the caches
	// could keep. InPageCache says that the kernel's is the only one.
	Content, Room  int64
	InPageCache    bool
	KernelCanServe bool

	Cores, Memory int64 // that this machine has to spare
}

// A Report is the description, the findings and the advice.
type Report struct {
	Shards  int   `json:"shards"`
	Samples int64 `json:"samples"`
	Files   int64 `json:"files"`
	Bytes   int64 `json:"bytes"` // of the shards, as they are stored

	ShardBytes   Spread `json:"shard_bytes"`
	ShardSamples Spread `json:"shard_samples"`
	SampleBytes  Spread `json:"sample_bytes"`

	Extensions []Extension   `json:"extensions"` // the most common first
	Classes    []index.Class `json:"classes"`    // the largest first
	Unlabelled int64         `json:"unlabelled"`

	Findings []Finding `json:"findings"`
	Settings Settings  `json:"settings"`
}

// An Extension is the members of samples that have one, in any letter case.
type Extension struct {
	Name  string `json:"name"` // without its dot; Others for the rest of very many
	Files int64  `json:"files"`
	Bytes int64  `json:"bytes"`
}

// Others is a name that no extension can have.
const Others = "/others"

// Run opens the shards as a mount would, and examines them for a job.
func Run(ctx context.Context, cfg dataset.Config, job Job) (*Report, error) {
	if job.World < 1 || job.BatchSize < 1 || job.Workers < AnyWorkers {
		return nil, errors.New("a job needs a world and a batch size of at least 1")
	}
	src, err := dataset.Resolve(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	d, err := dataset.Open(ctx, src, dataset.Scope{})
	if err != nil {
		return nil, err
	}
	defer d.Close()
	f, err := gatherFacts(d)
	if err != nil {
		return nil, err
	}
	return examine(ctx, f, job)
}

func gatherFacts(d *dataset.Dataset) (f facts, err error) {
	f = facts{
		Index: d.Index, Shards: d.Shards, Gaps: d.DescribeGaps(), Disagreement: d.Source.ClassNames.Disagreement,
		Cores: int64(runtime.GOMAXPROCS(0)), Memory: cache.AvailableMemory(),
	}
	splits := d.Source.SweptSplits()
	if len(splits) > 1 {
		f.Splits = dataset.DescribeSplits(splits)
	} else {
		const dropUnlabelled = true // they are counted in the report, and are no error
		var views dataset.ClassViews
		views, err = d.ChooseClassViews(dataset.ClassesIfAny, dropUnlabelled)
		f.Labelled = views.Classes
	}
	if err != nil {
		return f, err
	}
	reader, err := d.NewReader()
	if err != nil {
		return f, err
	}
	defer reader.Close()
	for i, s := range d.Shards {
		if !reader.Seeks(i) {
			f.Sequential = append(f.Sequential, s.Name)
		}
	}
	f.Content, f.Room = reader.Fit()
	f.InPageCache = reader.Stats().Path == cache.Direct
	f.KernelCanServe = kernelpath.CheckFiles(d.Source) == nil && kernelpath.CheckShards(d) == nil
	return f, nil
}

func examine(ctx context.Context, d facts, job Job) (*Report, error) {
	total := d.Index.Total()
	r := &Report{Shards: len(d.Shards), Samples: total.Samples, Files: total.Files, Findings: []Finding{}}
	var shardBytes, shardSamples tally
	for i, s := range d.Shards {
		r.Bytes += s.Size
		shardBytes.add(s.Size)
		shardSamples.add(d.Index.Summary(i).Samples)
	}
	s := &survey{facts: d, ctx: ctx}
	err := s.run()
	if err == nil {
		r.Classes, err = d.Index.Classes()
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(r.Classes, func(a, b index.Class) int {
		return cmp.Or(cmp.Compare(b.Samples, a.Samples), cmp.Compare(a.Name, b.Name))
	})
	r.Unlabelled = r.Samples - d.Index.Samples(true).Len()
	r.ShardBytes = shardBytes.spread()
	r.ShardSamples = shardSamples.spread()
	r.SampleBytes = s.sampleBytes.spread()
	r.Extensions = s.listed
	r.Settings = advise(d, r, job)
	r.find(s)
	return r, nil
}
