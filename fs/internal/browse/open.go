package browse

import (
	"context"
	"slices"
	"sync"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/iofs"
	"shardfs/fs/internal/view"
)

// A Whole is a dataset whose shards have all been indexed.
type Whole struct {
	*iofs.FS
	closers []func() // in the order that their parts were made
	closing sync.Once
}

// Open returns the tree of a mount, without stats.json and epochs/. ctx is for this call only.
func Open(ctx context.Context, cfg dataset.Config) (*Whole, error) {
	src, err := dataset.Resolve(ctx, cfg)
	if err != nil {
		return nil, err
	}
	w, err := open(ctx, src, "")
	if err != nil {
		src.Close()
		return nil, err
	}
	w.closers = slices.Insert(w.closers, 0, src.Close)
	return w, nil
}

// open shows only one view, unless that is "". With one view, a link to nothing is no damage.
func open(ctx context.Context, src *dataset.Source, only string) (*Whole, error) {
	d, err := dataset.Open(ctx, src, dataset.Scope{ForExtraction: only != ""})
	if err != nil {
		return nil, err
	}
	w := &Whole{closers: []func(){d.Close}}
	cfg := view.Config{Index: d.Index, Shards: d.Shards, Splits: d.Splits(), Only: only}
	if only == "" {
		d.WarnOfOddities()
		err = addClassViews(&cfg, d)
	}
	if err == nil {
		err = w.start(cfg, d)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func addClassViews(cfg *view.Config, d *dataset.Dataset) error {
	views, err := d.ChooseClassViews(dataset.ClassesIfAny, false)
	if err != nil {
		return err
	}
	splits, err := d.DivideIntoSplits()
	cfg.Classes = views.Classes
	cfg.ClassSplits = views.SplitDirs(splits)
	return err
}

func (w *Whole) start(cfg view.Config, d *dataset.Dataset) error {
	reader, err := d.NewReader()
	if err != nil {
		return err
	}
	w.closers = append(w.closers, reader.Close)
	cfg.Cache = reader
	tree, err := view.New(cfg)
	w.FS = iofs.New(context.Background(), tree)
	w.closers = append(w.closers, w.FS.Close)
	return err
}

// Close releases the dataset. It may be called again.
func (w *Whole) Close() {
	w.closing.Do(func() {
		for _, closePart := range slices.Backward(w.closers) {
			closePart()
		}
	})
}
