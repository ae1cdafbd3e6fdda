package fs

import (
	"context"
	"errors"
	"runtime"

	"shardfs/cache"
	"shardfs/fs/internal/doctor"
)

type (
	// A Job is how a dataset is going to be read.
	Job = doctor.Job

	// A Diagnosis describes a dataset, what would hurt a training run, and how to load it.
	Diagnosis = doctor.Report

	// A Spread describes some sizes in a Diagnosis.
	Spread = doctor.Spread
)

// AnyWorkers as Job.Workers leaves their number to the advice.
const AnyWorkers = doctor.AnyWorkers

// Diagnose opens the shards as a mount would, and looks at their index.
func Diagnose(ctx context.Context, cfg Config, job Job) (*Diagnosis, error) {
	if job.World < 1 || job.BatchSize < 1 || job.Workers < AnyWorkers {
		return nil, errors.New("a job needs a world and a batch size of at least 1")
	}
	d, err := findDataset(ctx, cfg, false)
	if err != nil {
		return nil, err
	}
	defer d.close()
	if err := d.openQuietly(ctx); err != nil {
		return nil, err
	}
	about := doctor.Dataset{Index: d.index, Shards: d.shards, Gaps: d.describeGaps(), Cores: int64(runtime.GOMAXPROCS(0)), Memory: cache.AvailableMemory()}
	if splits := d.sweptSplits(); len(splits) > 1 {
		about.Splits = describeSplits(splits)
	} else if about.Labelled, err = d.showsClasses(MountConfig{Config: cfg, DropUnlabelled: true}); err != nil {
		return nil, err
	}
	if err := d.arrange(); err != nil {
		return nil, err
	}
	for i, s := range d.shards {
		if !d.cache.Seeks(i) {
			about.Sequential = append(about.Sequential, s.Name)
		}
	}
	about.Content, about.Room = d.cache.Fit()
	about.InPageCache = d.cache.Stats().Path == cache.Direct
	return doctor.Examine(ctx, about, job)
}
