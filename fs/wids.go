package fs

import (
	"fmt"
)

// warnOfWids is for a dataset of which wids would read only a part. If it can read no
// shard at all, it fails by itself.
func (d *dataset) warnOfWids() {
	leftOut := d.index.NotForWids()
	if len(leftOut) == 0 || len(leftOut) == len(d.shards) {
		return
	}
	d.cfg.Log.Warn(fmt.Sprintf("wids cannot read %d of %d shards (first: %s), so shardindex.json leaves them out; other loaders are not affected",
		len(leftOut), len(d.shards), d.shards[leftOut[0]].Name))
}
