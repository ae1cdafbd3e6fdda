package fs

import (
	"context"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/predict"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// startPredictor starts none for local shards that fit the caches. Reading those whole is faster.
func (m *Mount) startPredictor(ctx context.Context, tree *view.Tree, tracker *order.Tracker, kept *keep.Store, plans *epochs.Epochs) error {
	views, err := m.viewsToWalk(tree)
	if err != nil {
		return err
	}
	catalog := filelist.New(filelist.Config{
		Index: m.dataset.Index, Shards: len(m.dataset.Shards), Tree: tree, Views: views, ScratchDir: m.cfg.CacheDir,
	})
	m.closers = append(m.closers, catalog.Close)
	if m.restarts > 0 {
		m.addFileListsAgain(ctx, catalog)
	} else if err := m.addFileLists(ctx, catalog); err != nil {
		return err
	}

	bytes, room := m.reader.Fit()
	if m.cfg.NoPredict || m.cfg.View == view.Shards || bytes <= room && !m.isRemote() {
		return nil
	}
	m.reader.ExpectPredictions()
	m.predictor = predict.New(predict.Config{
		Index: m.dataset.Index, Catalog: catalog, Tracker: tracker, Log: m.cfg.Log, Kept: kept,
		Waited:      func() time.Duration { return m.reader.Waits().Any },
		CachedShare: m.cachedShare,
		PlansInUse:  plans.InUse,
		FitsCaches:  bytes <= room,
		ScratchDir:  m.cfg.CacheDir,
	})
	m.closers = append(m.closers, m.predictor.Close)
	return nil
}

// viewsToWalk returns the roots of the views that a loader may list its files in.
func (m *Mount) viewsToWalk(tree *view.Tree) (roots []index.Node, err error) {
	if m.cfg.View != "" {
		return []index.Node{view.Root}, nil
	}
	for _, name := range []string{view.Classes, view.Splits, view.Files, view.ByShard} {
		root, err := tree.Lookup(view.Root, name)
		if err != nil {
			return nil, err
		}
		if root.Node != 0 {
			roots = append(roots, root.Node)
		}
	}
	return roots, nil
}

// cachedShare returns at most how much of the dataset the kernel has cached: what it was given, if that fits.
func (m *Mount) cachedShare() float64 {
	cached := cache.AvailableMemory()
	if m.restarts == 0 {
		cached = min(cached, m.counters.ServedBytes.Load())
	}
	return min(float64(cached)/float64(max(m.dataset.Index.Total().Bytes, 1)), 1)
}

func (m *Mount) describePrediction() (text string, isPredicted bool) {
	if m.predictor == nil {
		return "", false
	}
	return m.predictor.Describe()
}
