package dataset

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Roster names the shards of a source, and opens only those that it is asked for. It is safe for concurrent use.
type Roster struct {
	RosterCheckpoint
	Source *Source

	skips *SkipList

	finding sync.Mutex
	indexes *Indexes // after a restart, nil until they are needed
}

// A RosterCheckpoint is what a roster has found out, in a form that gob can store.
type RosterCheckpoint struct {
	Dir      cache.Location
	Searched []cache.Location
	Files    []shardset.Shard
	Counts   Counts
	Skipped  []string

	// Shards have only their names, stems and locations, unless they are nested.
	Shards []index.Shard

	// These are set for nested shards, whose files had to be opened to find them.
	Layouts []Place
	Pins    [][]cache.Pin // of each file
}

// NewRoster reads the sidecars of a source as a mount does.
func NewRoster(ctx context.Context, src *Source) (*Roster, error) {
	policy := DefaultPolicy(src.Config)
	counts, indexes, err := readSidecars(src, policy)
	if err != nil {
		return nil, err
	}
	return RosterOf(ctx, src, counts, indexes, policy)
}

// RosterOf is NewRoster for a caller that has read the sidecars.
func RosterOf(ctx context.Context, src *Source, counts Counts, indexes *Indexes, policy Policy) (*Roster, error) {
	if len(src.Set.Unfinished) > 0 {
		return nil, shardset.UnfinishedError(src.Set.Unfinished[0])
	}
	r := &Roster{Source: src, indexes: indexes, skips: policy.Skips}
	r.RosterCheckpoint = RosterCheckpoint{Dir: src.Set.Dir, Searched: src.Set.Searched, Files: src.Set.Shards, Counts: counts}
	if src.Config.Nested {
		if err := r.listNested(ctx, policy); err != nil {
			return nil, err
		}
	} else {
		r.Shards = make([]index.Shard, len(r.Files))
		for i, file := range r.Files {
			r.Shards[i] = index.Shard{Name: file.Name, Stem: file.Stem, Location: file.Location.String()}
		}
	}
	r.Skipped = policy.Skips.Names()
	return r, nil
}

func (r *Roster) listNested(ctx context.Context, policy Policy) error {
	files, err := OpenNonEmpty(ctx, r.Source, policy.Skips)
	if err != nil {
		return err
	}
	defer files.Close()
	list, err := ListShards(ctx, files, r.indexes, policy)
	r.Shards = list.Shards
	r.Layouts = list.layouts
	r.Pins = files.pinsByFile()
	return err
}

func (f *Files) pinsByFile() (byFile [][]cache.Pin) {
	pins := f.files.Pins()
	for _, file := range f.source.Set.Shards {
		parts := max(len(file.Parts), 1)
		byFile = append(byFile, pins[:parts])
		pins = pins[parts:]
	}
	return byFile
}

// RestoreRoster opens the roster of a checkpoint. It makes no request. The caller closes its Source.
func RestoreRoster(ctx context.Context, cfg Config, c RosterCheckpoint) *Roster {
	src := &Source{Config: cfg, Set: &shardset.Set{Dir: c.Dir, Shards: c.Files, Searched: c.Searched}, sidecars: newLoader(ctx, cfg)}
	src.sidecars.onDemand = true
	return &Roster{RosterCheckpoint: c, Source: src}
}

func (r *Roster) findIndexes() (_ *Indexes, err error) {
	r.finding.Lock()
	defer r.finding.Unlock()
	if r.indexes == nil {
		r.Source.sidecars.forgetFailedIndexes()
		r.indexes, err = FindIndexes(r.Source)
	}
	return r.indexes, err
}

// An Opening has the fields of cache.Config that say how to open a single file.
type Opening struct {
	Pins  []cache.Pin
	Group *cache.Group
	Place int

	// NoDisk is for a caller that is going to read nothing.
	NoDisk bool
}

// A Selection is some shards of a roster, whose files are open. It numbers them from 0.
type Selection struct {
	List
	Files *Files

	roster *Roster
	skips  *SkipList
}

// All returns the numbers of all shards.
func (r *Roster) All() []int {
	all := make([]int, len(r.Shards))
	for i := range all {
		all[i] = i
	}
	return all
}

// SelectAll is Select for all shards. With Config.SkipDamaged, the selection leaves out those that are missing or damaged.
func (r *Roster) SelectAll(ctx context.Context) (*Selection, error) {
	if r.Layouts != nil {
		s, err := r.Select(ctx, r.All(), Opening{})
		if err == nil {
			s.skips = r.skips
		}
		return s, err
	}
	files, err := OpenNonEmpty(ctx, r.Source, r.skips)
	if err != nil {
		return nil, err
	}
	return &Selection{files.opened, files, r, r.skips}, nil
}

// Select opens the files of some shards. The caller closes Selection.Files.
func (r *Roster) Select(ctx context.Context, shards []int, opening Opening) (*Selection, error) {
	src := *r.Source
	src.Set = &shardset.Set{Dir: r.Dir}
	src.opening = opening
	if opening.NoDisk {
		src.Config.Cache.DiskSize = 0
	}
	var nested List
	var nestedPins []cache.Pin
	places := map[int]int{} // of outer tars, in the selection
	for _, i := range shards {
		if r.Layouts == nil {
			src.Set.Shards = append(src.Set.Shards, r.Files[i])
			continue
		}
		layout := r.Layouts[i]
		if _, known := places[layout.File]; !known {
			places[layout.File] = len(places)
			src.Set.Shards = append(src.Set.Shards, r.Files[layout.File])
			nestedPins = append(nestedPins, r.Pins[layout.File]...)
		}
		layout.File = places[layout.File]
		nested.add(r.Shards[i], layout)
	}
	if r.Layouts != nil {
		src.opening.Pins = nestedPins
	}
	skipsNone := NewSkipList(nil)
	files, err := OpenFiles(ctx, &src, skipsNone)
	if err != nil {
		return nil, err
	}
	if r.Layouts != nil {
		return &Selection{nested, files, r, skipsNone}, nil
	}
	return &Selection{files.opened, files, r, skipsNone}, nil
}

// Pins returns the versions at which the files were opened.
func (s *Selection) Pins() []cache.Pin { return s.Files.files.Pins() }

// Stamps returns a text for each shard that changes with its file, and is the same for every
// process on every machine that shares the storage.
func (s *Selection) Stamps() []string {
	pins := s.Files.pinsByFile()
	stamps := make([]string, len(s.Shards))
	for i, layout := range s.layouts {
		for _, pin := range pins[layout.File] {
			// A listing gives an ETag and no date.
			stamps[i] += fmt.Sprintf("%d %d %d %q\n", pin.Size, pin.Mtime, pin.Ctime, cmp.Or(pin.ETag, pin.Modified))
		}
	}
	return stamps
}

// IndexConfig is Files.IndexConfig, with the checks of the stated counts.
func (s *Selection) IndexConfig() (index.Config, error) {
	indexes, err := s.roster.findIndexes()
	if err != nil {
		return index.Config{}, err
	}
	cfg := s.Files.IndexConfig(s.List, indexes)
	cfg.Judge = s.roster.Counts.judgeOf(s.List)
	return cfg, nil
}

// Index indexes all the shards, with a config from IndexConfig. If it succeeds, the dataset owns the files.
func (s *Selection) Index(ctx context.Context, cfg index.Config) (*Dataset, error) {
	d, err := Index(ctx, s.Files, s.List, cfg, s.roster.Counts, s.skips)
	if err == nil {
		d.Source = s.roster.Source
	}
	return d, err
}

// IndexShard is Index for a single shard, as index.OpenShard is.
func (s *Selection) IndexShard(ctx context.Context, cfg index.Config) (*Dataset, error) {
	x, err := index.OpenShard(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Dataset{List: s.List, Source: s.Files.source, Files: s.Files, Index: x}, nil
}

// WarnOfScan warns of what is odd in the result of IndexShard.
func (r *Roster) WarnOfScan(d *Dataset) {
	d.warnOfWrongCounts(r.Counts)
	for _, warning := range d.Index.Warnings() {
		r.Source.Config.Log.Warn(warning)
	}
}

// NewStoredReader returns a reader of the shards' own bytes, which needs no index. It must be closed before the files are.
func (s *Selection) NewStoredReader() (*cache.Reader, error) {
	return cache.NewReader(s.Files.files, s.plainLayouts())
}

// CopyStored copies some of a shard's own bytes.
func (s *Selection) CopyStored(ctx context.Context, out io.Writer, shard int, off, size int64) error {
	layout := s.layouts[shard]
	start := layout.Span.Start + off
	if start+size > layout.Span.End {
		return fmt.Errorf("shard %s is cut short; copy or pack it again", s.Shards[shard].Location)
	}
	in, err := s.Files.files.Scan(ctx, layout.File, cache.Span{Start: start, End: start + size})
	if err != nil {
		return err
	}
	defer in.Close()
	_, err = io.CopyN(out, io.NewSectionReader(in, 0, size), size)
	return err
}
