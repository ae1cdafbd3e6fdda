package cache

import (
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/policy"
)

// direct reads shards through the kernel's page cache and holds nothing itself.
// It steers that cache a piece at a time: a whole piece comes in as one huge
// folio, for far less CPU than its members would take one by one.
type direct struct {
	shards *shards
	ahead  int64

	// warmed has a slot for every piece that the page cache could hold. A piece
	// that loses its slot is only warmed again.
	warmed []warmedPiece

	// clock ticks when the page cache is sized up again.
	clock atomic.Int64
	fits  atomic.Bool // there is room for every byte twice: in its shard and in its mounted file
	timer *time.Timer

	mu       sync.Mutex
	streamed []streamedPiece // oldest first
	closed   bool
}

type warmedPiece struct {
	mu     sync.Mutex // held while it is warmed
	id     int64
	until  int64 // by the clock; it may have been evicted after that
	served int64
}

// A streamedPiece was warmed for a run.
type streamedPiece struct {
	piece
	wasCold bool
}

const (
	tick      = 5 * time.Second
	warmTicks = 12
)

func newDirect(s *shards) *direct {
	available := AvailableMemory()
	d := &direct{
		shards: s, ahead: min(max(available/32, pieceSize), 32<<20),
		warmed: make([]warmedPiece, min(s.size(), available)/pieceSize+int64(len(s.files))),
	}
	d.sizeUp()
	return d
}

func (d *direct) sizeUp() {
	d.fits.Store(d.shards.size() <= AvailableMemory()/2)
	d.clock.Add(1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.timer = time.AfterFunc(tick, d.sizeUp)
	}
}

func (d *direct) read(r Request, p []byte, a policy.Advice) error {
	if a.InRun || a.Pattern == policy.Shuffled && d.fits.Load() {
		for off, end := r.Offset, r.Offset+int64(len(p)); off < end; {
			next := min(off-off%pieceSize+pieceSize, end)
			d.touch(r.Shard, off, next-off, a.InRun)
			off = next
		}
	}
	return d.shards.read(r.Shard, p, r.Offset, r.Checked)
}

func (d *direct) warm(p piece, inRun bool) { d.touch(p.shard, p.off, 0, inRun) }

// slot returns the whole piece around an offset, its number and its slot, locked.
func (d *direct) slot(shard int, off int64) (piece, int64, *warmedPiece) {
	off -= off % pieceSize
	id := (d.shards.bases[shard]+off)/pieceSize + int64(shard)
	slot := &d.warmed[id%int64(len(d.warmed))]
	slot.mu.Lock()
	return piece{shard, off, min(pieceSize, d.shards.files[shard].Size()-off)}, id, slot
}

// touch warms the piece around an offset if need be, and counts bytes served from it.
func (d *direct) touch(shard int, off, served int64, inRun bool) {
	p, id, slot := d.slot(shard, off)
	now := d.clock.Load()
	if slot.id == id && now < slot.until {
		slot.served += served
		slot.mu.Unlock()
		return
	}
	wasCold := d.shards.files[shard].Warm(p.off, p.size)
	slot.id, slot.until, slot.served = id, now+warmTicks, served
	slot.mu.Unlock()
	if inRun {
		d.stream(streamedPiece{p, wasCold})
	}
}

// stream records a piece, and drops one that is well behind the readers if it is
// of no more use: when the shards do not fit, or when we brought it in and its
// members are now cached as mounted files. The kernel then reuses its pages,
// and has no need to evict anything that is still wanted.
func (d *direct) stream(newest streamedPiece) {
	d.mu.Lock()
	d.streamed = append(d.streamed, newest)
	old, full := d.streamed[0], int64(len(d.streamed)) > 6*d.ahead/pieceSize
	if full {
		d.streamed = d.streamed[1:]
	}
	d.mu.Unlock()
	if !full {
		return
	}
	_, id, slot := d.slot(old.shard, old.off)
	defer slot.mu.Unlock()
	ours := slot.id == id
	if !d.fits.Load() || old.wasCold && ours && slot.served > old.size*3/4 {
		d.shards.files[old.shard].Drop(old.off, old.size)
		if ours {
			slot.until = 0
		}
	}
}

func (d *direct) window() int64 { return d.ahead }

// fillSize is all or nothing, because the kernel would evict a part before the
// shuffle came to it.
func (d *direct) fillSize() int64 {
	if d.fits.Load() {
		return d.shards.size()
	}
	return 0
}

func (d *direct) memory() int64 { return 0 }

func (d *direct) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.timer.Stop()
}
