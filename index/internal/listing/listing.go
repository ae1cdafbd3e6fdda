// Package listing goes through the members of shards in order, with no tree above them. It uses the
// sections that exist, and otherwise reports members while their shard is being scanned.
package listing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"shardfs/index/internal/build"
	"shardfs/index/internal/classes"
	"shardfs/index/internal/file"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// Member is index.Listed, which documents the fields.
type Member struct {
	Shard             int
	Path, Key, Label  string
	Offset, Size      int64
	Early, IsVerbatim bool
}

// ErrStopAfterScan is index.ErrStopAfterScan.
var ErrStopAfterScan = errors.New("the listing was stopped")

// A Request says what to list.
type Request struct {
	Config  build.Config
	Options build.Options
	Match   Pattern
	Labels  bool
	Yield   func(Member) error
}

// Run lists the shards, until Yield fails.
func (r Request) Run(ctx context.Context) error {
	if r.Labels && r.Config.Labels.NeedsAllShards() {
		return r.listWhole(ctx)
	}
	singles, err := build.NewSingles(ctx, r.Config, r.Options)
	if err != nil {
		return err
	}
	defer singles.Close()
	for i := range r.Config.Shards {
		if err := cmp.Or(ctx.Err(), r.listShard(ctx, singles, i)); err != nil {
			return err
		}
	}
	return nil
}

func (r Request) listWhole(ctx context.Context) error {
	built, err := build.Open(ctx, r.Config, r.Options)
	if err != nil {
		return err
	}
	if !built.IsPortable {
		defer built.File.Close()
	}
	return r.listSections(ctx, built.File, built.File.Shards, 0, nil)
}

func (r Request) listShard(ctx context.Context, singles *build.Singles, i int) error {
	f, row, ok := singles.InPlace(i)
	var early *earlyMembers
	if !ok {
		arena := scratch.New(r.Config.CacheDir)
		defer arena.Close()
		early = &earlyMembers{Request: r, shard: i, offsets: scratch.NewMap[int64](arena), isOver: r.Labels}
		var err error
		f, err = singles.Open(ctx, i, early.watch)
		if err != nil {
			return err
		}
		defer f.Close()
		row = 0
		if early.wasStopped {
			return ErrStopAfterScan
		}
	}
	info := f.Shards[row]
	shard := &r.Config.Shards[i]
	info.Name = shard.Name
	info.Stem = shard.Stem
	info.Outer = shard.Outer
	var warnings warning.Tallies
	warnings.AddShard(info.Name, info.Warnings)
	for _, text := range warnings.Messages(warning.Kind.MayLoseMembers) {
		r.Config.Log.Warn(text)
	}
	return r.listSections(ctx, f, []file.Shard{info}, i, early)
}

// earlyMembers lists the members of a shard during its scan. It leaves links for later, since it does not
// know their targets yet, and also all that follows a repeated path, since it does not know the marks.
type earlyMembers struct {
	Request
	shard   int
	offsets *scratch.Map[int64] // of those that have been listed or did not match, by path

	isOver, wasStopped bool
}

func (m *earlyMembers) watch(e *memberlist.Entry, isCompressed bool) error {
	if m.isOver {
		return nil
	}
	offset, isNew := m.offsets.Add(scratch.Key{Name: e.Path})
	if !isNew {
		m.isOver = *offset != e.Offset // else the scan has started over
		return nil
	}
	*offset = e.Offset
	member := Member{
		Shard: m.shard, Path: strings.Clone(e.Path), Offset: e.Offset, Size: e.Size,
		Early: true, IsVerbatim: !isCompressed && e.Runs == nil,
	}
	if e.InSample {
		member.Key = e.Dot.KeyPath(member.Path)
	}
	if e.Link != nil || !m.Match.matches(member.Path, member.Key, m.Config.Shards[m.shard].Stem) {
		return nil
	}
	err := m.Yield(member)
	if errors.Is(err, ErrStopAfterScan) {
		m.isOver = true
		m.wasStopped = true
		return nil
	}
	return err
}

// has reports whether a member has been dealt with. It takes nil.
func (m *earlyMembers) has(row section.Row, memberPath string) bool {
	if m == nil || row.Has(section.FromLink) {
		return false
	}
	offset := m.offsets.Get(scratch.Key{Name: memberPath})
	return offset != nil && *offset == row.Offset()
}

// listSections lists some sections of a file, which are those of the shards from firstShard on.
func (r Request) listSections(ctx context.Context, f *file.File, infos []file.Shard, firstShard int, early *earlyMembers) (err error) {
	damage := table.Guard(func() {
		sections := file.NewSections(infos, f.Blob)
		var labelOf classes.LabelFunc
		if r.Labels {
			labelOf, err = classes.NewLabelFunc(file.NewCatalog(infos), sections, r.Config.Labels)
		}
		for i := 0; i < len(infos) && err == nil; i++ {
			l := sectionLister{Request: r, section: sections.At(i), info: &infos[i], shard: firstShard + i, early: early}
			if r.Labels {
				l.labelOf = func(first uint64) (string, error) { return labelOf(i, first) }
			}
			err = l.list(ctx)
		}
	})
	if damage != nil {
		return fmt.Errorf("index %s is damaged: %w", f.Path, damage)
	}
	return err
}

type sectionLister struct {
	Request
	section *section.Section
	info    *file.Shard
	shard   int
	early   *earlyMembers

	labelOf func(first uint64) (string, error)
	labels  map[uint64]string // of the members that are still to come, in samples that have been labelled
}

func (l *sectionLister) list(ctx context.Context) error {
	l.labels = map[uint64]string{}
	for number := range l.Match.candidates(l.section, l.info) {
		if err := ctx.Err(); err != nil {
			return err
		}
		row := l.section.Member(number)
		m := l.describe(row)
		stored := row.WithoutMarks(m.Path)
		isMatch := l.Match.matches(m.Path, m.Key, l.info.Stem) || stored != m.Path && l.Match.matchesNames(stored, row.Dot().KeyPath(stored))
		if !isMatch || l.early.has(row, stored) {
			continue
		}
		var err error
		if l.Labels && m.Key != "" {
			m.Label, err = l.label(number, row)
		}
		if err == nil {
			err = l.Yield(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *sectionLister) describe(row section.Row) Member {
	m := Member{Shard: l.shard, Path: l.section.Path(row), Offset: -1, Size: row.Size()}
	if !row.Has(section.Symlink) {
		m.Offset = row.Offset()
		m.IsVerbatim = !l.info.IsCompressed() && !row.Has(section.Sparse|section.Generated)
	}
	if row.Has(section.InSample) {
		m.Key = row.Dot().KeyPath(m.Path)
	}
	return m
}

// label returns that of a member's sample.
func (l *sectionLister) label(number uint64, row section.Row) (string, error) {
	if _, known := l.labels[number]; !known {
		sample, _ := l.section.FindSample(row.Parent(), l.section.Key(row))
		text, err := l.labelOf(sample.Number())
		if err != nil {
			return "", err
		}
		for member := range l.section.SampleMembers(sample.Number()) {
			l.labels[member] = strings.Clone(text)
		}
	}
	defer delete(l.labels, number)
	return l.labels[number], nil
}
