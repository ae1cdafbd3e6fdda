package fs

import (
	"fmt"
	"log/slog"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/split"
	"shardfs/fs/internal/view"
)

// planSets returns the sets of samples that epochs/ has plans of.
func (s shown) planSets(splits []dataset.Split) (sets []epochs.Set) {
	if s.WholePlans {
		sets = append(sets, epochs.Set{Labelled: s.Classes})
	}
	for _, each := range splits {
		if s.Splits && each.HasLabels() {
			sets = append(sets, epochs.Set{Split: each.Labelled, Labelled: true})
		} else {
			sets = append(sets, epochs.Set{Split: each.All})
		}
	}
	return sets
}

func warnOfEmptyClasses(log *slog.Logger, tree *view.Tree, splits []*split.Split) {
	for _, s := range splits {
		count, first, _ := tree.EmptyClasses(s) // an error shows when they are listed
		if count > 0 {
			log.Warn(fmt.Sprintf("%d classes have no sample in splits/%s (first: %q); their directories are there, "+
				"so that all splits number the classes alike, and ImageFolder needs allow_empty=True", count, s.Name, first))
		}
	}
}
