package build

import (
	"context"
	"fmt"

	"shardfs/index/internal/file"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/store"
	"shardfs/index/internal/warning"
)

// This file finds or makes the sections of single shards, for those who need no merged tables and no classes.

// Singles hands out the sections of some shards one at a time. It is for one goroutine.
type Singles struct {
	*builder
	cached []*file.File
}

// NewSingles looks for the sections that need no scan. The result must be closed.
func NewSingles(ctx context.Context, cfg Config, opts Options) (*Singles, error) {
	b := newBuilder(cfg, opts)
	b.checksLinks = !opts.ForExtraction
	b.checksumsIfFree = true // so that a portable index can be made from the scan
	if err := b.ForEach(ctx, b.borrow); err != nil {
		return nil, err
	}
	b.findPartials()
	return &Singles{b, b.findCachedSections()}, nil
}

// Close warns of portable indexes that were not used, and releases the cached ones.
func (s *Singles) Close() {
	s.warnOfScans()
	closeAll(s.cached)
}

// InPlace returns the open file that has the section of shard i, if one has it undamaged.
func (s *Singles) InPlace(i int) (f *file.File, row int, ok bool) {
	from := s.plans[i].reusable
	if from.file == nil {
		return nil, 0, false
	}
	info := &from.file.Shards[from.row]
	return from.file, from.row, from.file.CheckBlob(info.Section) == nil && s.judge(info, i) == nil
}

// Open returns a file of shard i alone, which the caller must close. If that takes a scan, watch is as in scan.Options.
func (s *Singles) Open(ctx context.Context, i int, watch func(*memberlist.Entry, bool) error) (*file.File, error) {
	plan := &s.plans[i]
	if plan.needsScan() && s.Shards[i].Remote {
		unlock, err := s.store.Lock(ctx, store.KeyOfVersion(plan.version))
		if err != nil {
			return nil, err
		}
		defer unlock()
		s.findPartial(i) // whoever held the lock may have scanned it
	}
	if f := s.soundPartial(i); f != nil {
		return f, nil
	}
	arena := scratch.New(s.CacheDir)
	defer arena.Close()
	s.watch = watch
	result, err := s.checkedSection(ctx, arena, i)
	if err != nil {
		return nil, fmt.Errorf("shard %s: %w", s.Shards[i].Location, err)
	}
	result.Info.Name = s.Shards[i].Name
	return s.store.KeepPartial(result.Data, result.Info)
}

// soundPartial returns the partial index of shard i if it can be used as it is, or nil.
func (s *Singles) soundPartial(i int) *file.File {
	f := s.openPartial(i)
	if f == nil {
		return nil
	}
	info := &f.Shards[0]
	if f.CheckBlob(info.Section) != nil || s.judge(info, i) != nil || info.Warnings.Has(warning.DanglingLink) {
		f.Close()
		return nil
	}
	return f
}
