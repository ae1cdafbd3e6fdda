package cache

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/disk"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// blockSize is the unit that is cached.
const blockSize = codec.BlockSize

// blocks reads shards through blocks that it keeps in memory and on disk. This
// file decides what a read or the prefetcher fetches; flight.go fetches it.
type blocks struct {
	ctx     context.Context // ends every fetch
	cfg     Config
	log     *slog.Logger
	shards  *shards
	timeout time.Duration
	memory  *memoryTier

	disk    *disk.Tier // these two are nil if there is no disk tier
	pages   *steering
	warming chan struct{} // keeps the prefetcher from taking all of the readers' turns to warm a piece

	// keptFrom is the position from which blocks are kept in memory for a shuffle.
	// Each epoch hits on that fixed part, where a cache of the latest reads would
	// hit on almost none. It is at the end because the disk tier fills from the start.
	keptFrom int64

	// These are set if a shard is compressed.
	budget   *codec.Budget
	decoders int // that can work at once
	noRoom   sync.Once

	changed     []atomic.Bool // shards that no block can be fetched from any more
	fillFetches atomic.Int32
	timedOut    timeouts
	passes      passes
	flying      sync.WaitGroup
}

func newBlocks(ctx context.Context, s *shards, cfg Config, storage *Storage) (*blocks, error) {
	memory, err := newMemoryTier(cfg.Memory)
	if err != nil {
		return nil, err
	}
	b := &blocks{ctx: ctx, cfg: cfg, log: storage.log, shards: s, timeout: storage.client.Timeout(), memory: memory, warming: make(chan struct{}, 4)}
	return b, nil
}

// arranged works out what depends on which sources there are.
func (b *blocks) arranged() {
	b.changed, b.keptFrom = make([]atomic.Bool, len(b.shards.sources)), 0
	if b.shards.bytes > b.memory.stageLimit+b.memory.keptLimit-2*blockSize {
		b.keptFrom = max(b.shards.end-b.memory.keptLimit, 0)
	}
	if b.pages != nil {
		b.pages.close()
	}
	if b.disk != nil {
		b.pages = newSteering(b.shards, b.disk)
	}
}

func (b *blocks) read(r Request, p []byte, a policy.Advice, m *meter) (err error) {
	w := &wait{blocks: b, request: r, advice: a, meter: m}
	t := &trip{meter: m}
	defer func() {
		_, t.deferred = errors.AsType[*Deferred](err)
		t.end()
		w.end(err)
	}()
	if r.Again {
		t.wait(atSource)
		b.forget(r, len(p)) // a block that is still landing escapes, until its next read
		return b.readExactly(r, p, r.Offset, w, nil)
	}
	return b.gather(r, p, a, w, t)
}

// gather takes each part of a read from memory, from disk or from a new fetch.
func (b *blocks) gather(r Request, p []byte, a policy.Advice, w *wait, t *trip) error {
	for off, sentToDisk := r.Offset, int64(-1); len(p) > 0; {
		rest := piece{r.Shard, off, int64(len(p))}
		found, n := b.memory.find(b.shards.around(r.Shard, off, blockSize), true), 0
		if found == nil && b.disk != nil {
			b.pages.serve(rest, a, t)
			if r.Checked {
				n = b.disk.ReadUnchecked(r.Shard, p, off)
			} else {
				n = b.disk.Read(r.Shard, p, off)
			}
		}
		if n > 0 {
			t.reach(onDisk)
		} else {
			if found == nil {
				found = b.findScrap(r, rest)
			}
			if found == nil || !found.isDone() {
				t.wait(atSource)
				var err error
				found, err = b.awaitBlock(found, rest, w)
				if err != nil {
					return err
				}
			}
			if found == nil {
				return b.readExactly(r, p, off, w, nil)
			}
			switch stored := errors.Is(found.err, errStored); {
			case stored && off != sentToDisk:
				sentToDisk = off
				continue
			case stored:
				return b.readExactly(r, p, off, w, nil) // the disk does not give back what it takes
			case found.err != nil:
				return b.readExactly(r, p, off, w, found.err)
			}
			n = copy(p, found.data[off-found.off:])
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}

// findScrap returns the member or the sample that holds the rest of a read, if that is
// in memory or on its way.
func (b *blocks) findScrap(r Request, rest piece) *block {
	for _, whole := range []piece{r.Member.in(r.Shard), r.Sample.in(r.Shard)} {
		if rest.off < whole.off || whole.end() < rest.end() {
			continue
		}
		scrap := b.memory.find(whole, true)
		if scrap != nil {
			return scrap
		}
	}
	return nil
}

// awaitBlock waits for the block that the rest of a read starts in. If none is on its way,
// it starts a fetch. It returns no block if the rest is to be read exactly.
func (b *blocks) awaitBlock(coming *block, rest piece, w *wait) (*block, error) {
	err := w.begin()
	if err != nil || w.isRepeat {
		return nil, err
	}
	// In an outage each new block would evict a cached one, and have a fetch that outlasts its read.
	if coming == nil && b.shards.sources[rest.shard].Outage() == nil {
		coming = b.fetchFor(w.request, rest, w.advice, w.forFetch())
	}
	if coming == nil {
		return nil, nil
	}
	return coming, w.await(coming)
}

// readExactly goes to the source for what no block could give. A fetch that has
// failed may have been the prefetcher's, begun long before this read.
func (b *blocks) readExactly(r Request, p []byte, off int64, w *wait, failure error) error {
	err := w.begin()
	if err != nil {
		return err
	}
	if f := b.shards.file(r.Shard); f != nil {
		return f.Read(p, off, r.Checked)
	}
	if d, ok := b.shards.sources[r.Shard].(*decoded); ok && errors.Is(failure, codec.ErrMismatch) && !d.distrusted.Swap(true) {
		failure = nil // its stream gets one more chance, straight from the source
	}
	patience := w.left()
	switch {
	case r.Optional && patience <= 0:
		return errSlow
	case errors.Is(failure, errYielded):
	case failure != nil && (patience <= 0 || !errors.Is(failure, source.ErrOutage)):
		return failure
	}
	ctx := w.ctx
	if w.isRepeat {
		ctx = source.WithoutRetries(ctx)
	}
	if !r.Optional {
		patience = max(patience, leastPatience(b.timeout))
	}
	err = b.shards.read(ctx, r.Shard, p, off, patience)
	switch {
	case err == nil:
		b.changed[r.Shard].Store(false) // a server may have sent another file by mistake
	case ctx.Err() != nil:
		return w.interrupted(nil)
	}
	return err
}

// origin returns the source that a shard's bytes are fetched from: for decoded content,
// its compressed file.
func (b *blocks) origin(shard int) source.Source {
	d, ok := b.shards.sources[shard].(*decoded)
	if ok {
		return b.shards.sources[d.stream.source]
	}
	return b.shards.sources[shard]
}

// maxExtra is how much of the rest of its sample is fetched with a member.
const maxExtra = 256 << 10

// fetchFor starts fetching the rest of a read and what its reader will ask for
// next, and returns the block that the rest starts in. It returns nil if there is
// nothing to gain from a block, or no room for one.
func (b *blocks) fetchFor(r Request, rest piece, a policy.Advice, patience time.Duration) *block {
	member, sample := r.Member.in(r.Shard), r.Sample.in(r.Shard)
	want := rest
	for _, whole := range []piece{member, sample} {
		if rest.off < whole.off || whole.end() < rest.end() {
			continue
		}
		if whole.size <= min(policy.Small, member.size+maxExtra) {
			want = whole
		}
	}
	large := member.size > policy.Small && b.shards.far[r.Shard]
	if large {
		want.size = max(rest.size, min(member.end()-rest.off, policy.Small))
	}
	switch {
	case b.changed[r.Shard].Load():
		return nil
	case large || a.InRun || !b.shards.sources[r.Shard].Seeks() || a.Pattern == policy.Shuffled && b.keepsInMemory(rest) || b.admits(rest):
		// Elsewhere the rest of a block would be evicted unread.
		return b.fetchBlocks(want, rest.off, patience)
	case want != rest || r.Optional && b.shards.far[r.Shard]:
		scrap, claimed := b.memory.claim(want, true)
		if claimed {
			b.flying.Go(func() { _ = b.fly([]*block{scrap}, patience, linger) })
		}
		return scrap
	}
	return nil
}

// fetchBlocks starts fetching the blocks of a stretch that are nowhere yet, and
// returns the one that holds offset first.
func (b *blocks) fetchBlocks(want piece, first int64, patience time.Duration) *block {
	// It is claimed even if it seems to be on disk: the disk tier has just missed.
	needed, claimed := b.memory.claim(b.shards.around(want.shard, first, blockSize), true)
	if needed == nil {
		return nil
	}
	own := needed
	if !claimed {
		own = nil
	}
	for _, run := range b.claimRuns(want, own) {
		b.flying.Go(func() { _ = b.fly(run, patience, linger) })
	}
	return needed
}

// claimRuns claims the missing blocks of a stretch, and returns them as runs of
// neighbours. own, if set, is one of them that has been claimed already.
func (b *blocks) claimRuns(want piece, own *block) (runs [][]*block) {
	var last *block
	for off := want.off - want.off%blockSize; off < want.end(); off += blockSize {
		next := own
		if own == nil || own.off != off {
			next, _ = b.claimMissing(want.shard, off)
		}
		if next != nil && last == nil {
			runs = append(runs, nil)
		}
		if last = next; next != nil {
			runs[len(runs)-1] = append(runs[len(runs)-1], next)
		}
	}
	return runs
}

// claimMissing claims the block at an offset, unless it is on disk, in memory or
// on its way. It reports false if it is none of these and there is no room.
func (b *blocks) claimMissing(shard int, off int64) (claim *block, ok bool) {
	p := b.shards.around(shard, off, blockSize)
	if b.memory.find(p, false) != nil || b.onDisk(p) {
		return nil, true
	}
	found, claimed := b.memory.claim(p, false)
	if !claimed {
		return nil, found != nil
	}
	return found, true
}

func (b *blocks) onDisk(p piece) bool { return b.disk != nil && b.disk.Has(p.shard, p.off, p.size) }
func (b *blocks) admits(p piece) bool { return b.disk != nil && b.disk.Admits(p.shard, p.off) }

func (b *blocks) keepsInMemory(p piece) bool {
	at := b.shards.bases[p.shard] + p.off - p.off%blockSize
	return b.keptFrom <= at && at < b.shards.end
}

// forget drops all that a read could take its bytes from.
func (b *blocks) forget(r Request, n int) {
	b.memory.forget(r.Member.in(r.Shard))
	b.memory.forget(r.Sample.in(r.Shard))
	b.forgetBlocks(piece{r.Shard, r.Offset, int64(n)})
}

func (b *blocks) forgetBlocks(stretch piece) {
	for part := range stretch.cut(blockSize) {
		p := b.shards.around(part.shard, part.off, blockSize)
		if b.memory.forget(p); b.disk != nil {
			b.disk.Forget(p.shard, p.off, p.size)
		}
	}
}

func (b *blocks) ahead(p piece) {
	if b.onDisk(p) {
		b.warm(p, true)
	} else {
		_ = b.fetchPiece(p, linger) // the read that needs it will meet the same error
	}
}

func (b *blocks) fill(p piece) error {
	switch {
	case b.onDisk(p):
		if b.pages.fits.Load() {
			b.warm(p, false)
		}
		return nil
	case b.admits(p):
		done, ours := b.disk.Claim(p.shard, p.off, p.size)
		if !ours {
			return errLater
		}
		defer done()
		return b.fetchToFill(p, release)
	}
	// keptFrom may lie within the piece.
	for p.size > 0 && !b.keepsInMemory(p) {
		p.off, p.size = p.off+blockSize, p.size-blockSize
	}
	if p.size <= 0 {
		return nil
	}
	return b.fetchToFill(p, linger)
}

func (b *blocks) fetchToFill(p piece, ifStored fate) error {
	b.fillFetches.Add(1)
	defer b.fillFetches.Add(-1)
	return b.fetchPiece(p, ifStored)
}

func (b *blocks) warm(p piece, inRun bool) {
	b.warming <- struct{}{}
	defer func() { <-b.warming }()
	b.pages.touch(p.shard, p.off, 0, inRun, nil)
}

// fetchPiece fetches what is missing of a piece. It claims one run at a time, so
// that no reader waits for a block that has not been asked for.
func (b *blocks) fetchPiece(p piece, ifStored fate) error {
	if b.changed[p.shard].Load() {
		return source.ErrChanged
	}
	if b.passes.storing(p) {
		return errLater
	}
	for off := p.off - p.off%blockSize; off < p.end(); off += blockSize {
		var run []*block
		room := true
		for ; off < p.end(); off += blockSize {
			var next *block
			if next, room = b.claimMissing(p.shard, off); next == nil {
				break
			}
			run = append(run, next)
		}
		if len(run) > 0 {
			if err := b.fly(run, b.timeout, ifStored); err != nil {
				return err
			}
			if !room {
				off -= blockSize // the run has made some
			}
		} else if !room {
			return errLater
		}
	}
	return nil
}

// maxFetches of a piece each come to about 500 MB/s from a store that takes a
// tenth of a second to answer.
const maxFetches = 32

// limits leaves the stage room for demand reads, and for what has just been read.
func (b *blocks) limits() limits {
	l := limits{window: b.memory.stageLimit / 3, aheadAtOnce: 4, fillAtOnce: 1}
	most := int(min(max(b.memory.stageLimit/2/pieceSize, 1), maxFetches))
	if slices.Contains(b.shards.far, true) {
		l.aheadAtOnce, l.fillAtOnce = most, most
	} else if b.decoders > 0 {
		l.aheadAtOnce, l.fillAtOnce = min(max(b.decoders, 4), most), min(b.decoders, most)
	}
	return l
}

func (b *blocks) room() int64 {
	room := b.shards.end - b.keptFrom
	if b.disk != nil {
		room += b.disk.Bound()
	}
	return room
}

func (b *blocks) memoryBytes() int64 { return b.memory.bytes() }

func (b *blocks) diskBytes() int64 {
	if b.disk == nil {
		return 0
	}
	return b.disk.Held()
}

func (b *blocks) close() {
	b.flying.Wait()
	b.passes.closeIdle()
	b.memory.close()
	if b.disk != nil {
		b.pages.close()
		b.disk.Close()
	}
}
