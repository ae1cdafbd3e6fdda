package cache

import (
	"os"
	"sync"
	"time"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/sysmem"
)

// direct reads shards through the kernel's page cache and holds nothing itself.
type direct struct {
	shards *shards

	mu        sync.Mutex
	available int64
	asOf      time.Time
}

func newDirect(s *shards) *direct { return &direct{shards: s} }

func (d *direct) read(r Request, p []byte, _ policy.Advice) error {
	return d.shards.read(r.Shard, p, r.Offset, r.Checked)
}

func (d *direct) warm(p piece) {
	_ = d.shards.files[p.shard].Warm(p.off, p.size) // the read that needs it will report the error
}

func (d *direct) release(p piece) {
	if !d.fits() {
		_ = d.shards.files[p.shard].Drop(p.off, p.size) // at worst the kernel evicts it later
	}
}

func (d *direct) window() int64 { return min(64<<20, max(d.pageCache()/16, MinMemory)) }

// fillSize is all or nothing, because the kernel would evict a part before the
// shuffle came to it.
func (d *direct) fillSize() int64 {
	if d.fits() {
		return d.shards.size()
	}
	return 0
}

// fits reports whether the page cache has room for every byte twice: once in
// its shard and once in its mounted file.
func (d *direct) fits() bool { return d.shards.size() <= d.pageCache()/2 }

func (d *direct) pageCache() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.asOf) > 5*time.Second {
		d.available, d.asOf = sysmem.Available(os.DirFS("/")), time.Now()
	}
	return d.available
}

func (d *direct) memory() int64 { return 0 }
func (d *direct) close()        {}
