package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"shardfs/index/internal/file"
	"shardfs/index/internal/portable"

	"github.com/zeebo/xxh3"
)

// This file writes the sections of some shards as a part, and makes an index from all the parts. A
// part is an index file without merged tables. In its catalog, the hash of the job stands in place
// of that of the labels, and the hash of each shard's stamp in place of its version.

// Part is index.Part, which documents the fields.
type Part struct {
	Path   string
	Job    string
	Stamps []string
}

type partFile struct {
	out  io.WriterAt
	size atomic.Int64
}

func (f *partFile) Append(data []byte) (uint64, error) {
	start := f.size.Add(int64(len(data))) - int64(len(data))
	_, err := f.out.WriteAt(data, start)
	return uint64(start), err
}

// WritePart takes no lock, since all the parts of a job may share a cache directory. It leaves
// the scans of remote shards there, for when the part is run again.
func WritePart(ctx context.Context, cfg Config, opts Options, part Part) (total file.Summary, err error) {
	b := newBuilder(cfg, opts)
	b.checksLinks = true
	if err := b.ForEach(ctx, b.borrow); err != nil {
		return total, err
	}
	defer closeAll(b.findCachedSections())
	b.findPartials()
	b.announceScans()
	err = portable.Write(part.Path, func(to io.WriterAt) error {
		out := &partFile{out: to}
		if _, err := out.Append([]byte(file.Magic)); err != nil {
			return err
		}
		catalog, err := b.writeSections(ctx, out)
		if err != nil {
			return err
		}
		catalog.Classes.LabelConfigHash = xxh3.HashString(part.Job)
		for i := range catalog.Shards {
			catalog.Shards[i].Version = xxh3.HashString(part.Stamps[i])
		}
		total = catalog.Total
		_, err = out.Append(catalog.Trailer())
		return err
	})
	if err == nil {
		b.reportPortables()
	}
	return total, err
}

// merge takes every section from the parts, and scans nothing.
func (b *builder) merge(ctx context.Context) (Result, error) {
	var opened []*file.File
	defer func() { closeAll(opened) }()
	for number, part := range b.opts.Parts {
		f, err := file.Open(part.Path)
		if err == nil {
			opened = append(opened, f)
			err = b.planFrom(f, number)
		}
		if err != nil {
			return Result{}, fmt.Errorf("part %s: %w; run that part again", part.Path, err)
		}
	}
	f, err := b.write(ctx)
	result := Result{File: f}
	for i := range b.Shards {
		result.Kept = append(result.Kept, i)
	}
	return result, err
}

// planFrom checks the file of a part, and plans to copy its sections.
func (b *builder) planFrom(f *file.File, number int) error {
	part := b.opts.Parts[number]
	if f.Classes.LabelConfigHash != xxh3.HashString(part.Job) || len(f.Shards) != len(part.Stamps) {
		return errors.New("it is of another job: it has other shards, another number or other settings")
	}
	for row := range f.Shards {
		i := number + row*len(b.opts.Parts)
		if f.Shards[row].Version != xxh3.HashString(part.Stamps[row]) {
			return fmt.Errorf("it is stale: shard %s has changed since it was written, or is another file of that name", b.Shards[i].Location)
		}
		// As with a borrowed section, the version is not the shard's own.
		b.plans[i] = shardPlan{version: f.Shards[row].Section.ID, reusable: reusableSection{file: f, row: row}}
	}
	if err := f.Check(); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	return nil
}
