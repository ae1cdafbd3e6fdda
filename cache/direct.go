package cache

import "shardfs/cache/internal/policy"

// direct reads shards through the kernel's page cache and holds nothing itself.
type direct struct {
	shards *shards
	pages  *steering
}

func newDirect(s *shards) *direct { return &direct{s, newSteering(s, s)} }

func (d *direct) read(r Request, p []byte, a policy.Advice, m *meter) error {
	t := &trip{meter: m, tier: inPageCache}
	defer t.end()
	d.pages.serve(piece{r.Shard, r.Offset, int64(len(p))}, a, t)
	return d.shards.file(r.Shard).ReadOrNotify(p, r.Offset, r.Checked, func() { t.wait(atSource) })
}

func (d *direct) ahead(p piece) { d.pages.touch(p.shard, p.off, 0, true, nil) }

// fill is all or nothing, because the kernel would evict a part before the
// shuffle came to it.
func (d *direct) fill(p piece) error {
	if d.pages.fits.Load() {
		d.pages.touch(p.shard, p.off, 0, false, nil)
	}
	return nil
}

// A fill asks for one piece at a time, so that readers never queue behind more.
func (d *direct) limits() limits {
	return limits{window: d.pages.window, aheadAtOnce: 4, fillAtOnce: 1}
}

func (d *direct) expect(b *bundle) func() {
	return func() { d.shards.file(b.shard).Expect(b.off, b.size) }
}

func (d *direct) hasRoomFor(*bundle) bool { return true }
func (d *direct) abandon(*bundle)         {}
func (d *direct) routeRoom() int64        { return d.room() }
func (d *direct) routed(bool)             {}

func (d *direct) arranged() {
	d.pages.close()
	d.pages = newSteering(d.shards, d.shards)
}

func (d *direct) room() int64        { return AvailableMemory() / 2 }
func (d *direct) memoryBytes() int64 { return 0 }
func (d *direct) diskBytes() int64   { return 0 }
func (d *direct) close()             { d.pages.close() }
