package index

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// A build gathers a section for each shard, from another index or from a scan,
// and merges them into a new index file.
type build struct {
	cfg      Config
	donors   []donor
	listings func(i int) []Listing

	done, total atomic.Int64 // bytes to scan
}

// A donor is where a shard's section can be copied from, if anywhere, and the
// version that the section must have in any case.
type donor struct {
	file    *file
	shard   int
	inPart  bool
	version uint64

	was       *listed   // what a portable index says of the shard
	borrowed  bool      // file is that index
	sumsFrom  *listed   // whose checksums a scan is to keep
	shortfall shortfall // why nothing was borrowed
	changed   bool      // see changedInPlace
	skipped   error     // why the shard is left out
}

func (d donor) found() bool { return d.file != nil || d.inPart }

func newBuild(cfg Config) *build {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	b := &build{cfg: cfg, donors: make([]donor, len(cfg.Shards)), listings: cfg.listings()}
	for i, s := range cfg.Shards {
		b.donors[i].version = s.version()
	}
	return b
}

func (s Shard) version() uint64 { return xxh3.HashString(s.Location + "\x00" + s.Version) }

// findOrRun returns an index file that is current as it stands, or a new one.
func (b *build) findOrRun(ctx context.Context) (*file, error) {
	if f := b.wholePortable(); f != nil {
		return f, nil
	}
	store := store(b.cfg.CacheDir)
	if f := store.load(store.path(&b.cfg)); f != nil {
		// One of an earlier format is copied, so that its sections are examined only once.
		if f.version == formatVersion && b.describedBy(f, func(i int) bool { return b.accepts(f, i, i) }) {
			return f, nil
		}
		f.close()
	}
	used := b.adopt(store)
	defer func() {
		for _, f := range used {
			f.close()
		}
	}()
	if remote, _ := b.unscanned(); remote > 0 {
		release, err := store.awaitTurn(ctx, &b.cfg)
		if err != nil {
			return nil, err
		}
		defer release()
		used = append(used, b.adopt(store)...)
		b.adoptParts(store)
		b.announce()
	}
	return b.run(ctx)
}

// describedBy reports whether f is of exactly these shards, each of them current
// and sound, and has the classes that are wanted.
func (b *build) describedBy(f *file, current func(i int) bool) bool {
	if len(f.shards) != len(b.cfg.Shards) || f.recipe != b.cfg.Labels.recipe() {
		return false
	}
	for i, s := range b.cfg.Shards {
		if info := &f.shards[i]; info.name != s.Name || info.stem != s.Stem || info.outer != s.Outer || !current(i) || b.judge(info, i) != nil {
			return false
		}
	}
	return true
}

// accepts reports whether section n of a cached index will do for shard i.
func (b *build) accepts(f *file, n, i int) bool {
	cached, d := &f.shards[n], &b.donors[i]
	if cached.version != d.version || cached.checked == 0 && b.cfg.Checksums {
		return false
	}
	return (cached.revision > 1 || d.borrowed) && b.serves(cached, i) && !f.mayHaveWrongLinks(n)
}

// serves reports whether a section has the keys and labels that are wanted.
func (b *build) serves(info *shardInfo, i int) bool {
	field := b.cfg.Labels.field()
	return (info.dots == 0 || info.dots == keyDot(b.cfg.LastDot).stored()) &&
		(info.format != recordFormat || info.stem == b.cfg.Shards[i].Stem) &&
		(field == "" || field == info.field) && (info.revision > 1 || b.cfg.Labels.Source != "cls")
}

// judge finds the damage that shows only beside what others say of a shard.
func (b *build) judge(info *shardInfo, i int) error {
	now := info.summary()
	if was := b.donors[i].was; was != nil && !b.donors[i].borrowed && now.Unfinished && info.members < was.members {
		return damage{fmt.Errorf("it is cut short: it has %d files and no end marker, and %s lists %d; copy the shard again",
			now.Files, was.Index.file.path, was.members)}
	}
	if b.cfg.Judge != nil {
		if err := b.cfg.Judge(i, now); err != nil {
			return damage{err}
		}
	}
	return nil
}

// adopt finds donors among the cached indexes, and returns the files it uses.
func (b *build) adopt(store store) (used []*file) {
	wanted := map[uint64]int{}
	for i, d := range b.donors {
		if d.file == nil {
			wanted[d.version] = i
		}
	}
	for _, path := range store.indexes() {
		if len(wanted) == 0 {
			break
		}
		f, err := openFile(path)
		if err != nil {
			continue // damaged or just removed: the cache is only a cache
		}
		before := len(wanted)
		for n := range f.shards {
			if i, ok := wanted[f.shards[n].version]; ok && b.accepts(f, n, i) {
				b.donors[i].file, b.donors[i].shard = f, n
				delete(wanted, f.shards[n].version)
			}
		}
		if len(wanted) < before {
			used = append(used, f)
		} else {
			f.close()
		}
	}
	return used
}

func (b *build) run(ctx context.Context) (*file, error) {
	store := store(b.cfg.CacheDir)
	out, err := store.create(store.path(&b.cfg), b.cfg.Log)
	if err != nil {
		return nil, err
	}
	defer out.close()
	if _, err := out.append([]byte(magic)); err != nil {
		return nil, err
	}

	for i, d := range b.donors {
		if !d.found() {
			b.total.Add(b.cfg.Shards[i].Size)
		}
	}
	c := catalog{shards: make([]shardInfo, len(b.donors))}
	err = eachShard(ctx, len(c.shards), func(ctx context.Context, i int) error {
		shard := b.cfg.Shards[i]
		data, info, err := b.section(ctx, i)
		if err == nil {
			err = b.judge(&info, i)
		}
		if err == nil {
			err = checkDanglingLinks(data, &info, b.cfg.Labels.main())
		}
		if err != nil {
			err = fmt.Errorf("shard %s: %w", shard.Location, err)
			if _, lasts := errors.AsType[damage](err); lasts && b.cfg.Skip != nil {
				b.donors[i].skipped, err = err, nil
			}
			return err
		}
		info.name, info.stem, info.outer, info.offset = shard.Name, shard.Stem, shard.Outer, uint64(shard.Offset)
		info.firstPart = shard.FirstPart
		b.donors[i].changed = b.changedInPlace(&info, i)
		info.section.off, err = out.append(data)
		c.shards[i] = info
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.shards = slices.DeleteFunc(c.shards, func(s shardInfo) bool { return s.revision == 0 }); len(c.shards) == 0 && len(b.donors) > 0 {
		return nil, fmt.Errorf("no shard is left to mount: %w", b.donors[0].skipped)
	}
	c.total()
	if err := out.appendMerged(ctx, &c, b.cfg.Labels); err != nil {
		return nil, err
	}
	if _, err := out.append(appendFooter(c.encode())); err != nil {
		return nil, err
	}
	f, err := out.finish()
	if err != nil {
		return nil, fmt.Errorf("index %s: %w", out.path, err)
	}
	if !out.inMemory {
		b.removeParts(store)
	}
	return f, nil
}

// eachShard runs work for n shards in parallel. There are more workers than
// cores because a scan of large members mostly waits for the disk.
func eachShard(ctx context.Context, n int, work func(context.Context, int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(min(4*runtime.GOMAXPROCS(0), 32))
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return work(inner, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (b *build) section(ctx context.Context, i int) ([]byte, shardInfo, error) {
	shard, d := b.cfg.Shards[i], b.donors[i]
	if d.inPart {
		if d.file = b.openPart(store(b.cfg.CacheDir), i); d.file != nil {
			defer d.file.close()
		}
	}
	if d.file != nil {
		info := d.file.shards[d.shard]
		if data, damage := d.file.copyBlob(info.section); damage == nil {
			info.version = d.version
			return data, info, nil
		}
		d.file.discardCopy()
		if d.borrowed {
			b.donors[i].borrowed = false
			b.donors[i].shortfall = brokenIndex
		}
	}
	if d.found() {
		b.total.Add(shard.Size)
	}

	data, info, err := b.scanSurely(ctx, i)
	if err == nil && shard.Remote {
		store(b.cfg.CacheDir).savePart(data, info)
	}
	return data, info, err
}

// scanSurely takes a second look at a remote shard that seems damaged. The transfer
// may have been garbled, now or when it was cached.
func (b *build) scanSurely(ctx context.Context, i int) ([]byte, shardInfo, error) {
	data, info, err := b.scan(ctx, i, false)
	if _, damaged := errors.AsType[damage](err); damaged && b.cfg.Shards[i].Remote {
		b.total.Add(b.cfg.Shards[i].Size)
		return b.scan(ctx, i, true)
	}
	return data, info, err
}

func (b *build) scan(ctx context.Context, i int, again bool) ([]byte, shardInfo, error) {
	r, err := b.cfg.Open(ctx, i)
	if err != nil {
		return nil, shardInfo{}, err
	}
	defer r.Close()
	if cached, ok := r.(interface{ Forget() }); ok && again {
		cached.Forget()
	}
	shard := b.cfg.Shards[i]
	if shard.Size == Unwritten {
		shard.Size = r.(interface{ Size() int64 }).Size()
	}
	d := &b.donors[i]
	var earlier earlierSums
	if d.sumsFrom != nil && d.sumsFrom.format == tarFormat {
		earlier = d.sumsFrom.sums()
		if earlier == nil {
			d.shortfall = brokenIndex
		}
	}
	data, info, err := scanShard(&b.cfg, shard, &input{ctx: ctx, r: r, advance: b.advance}, earlier)
	if d.sumsFrom != nil && info.checked != 0 {
		info.version = d.version
	}
	return data, info, err
}

func (b *build) advance(bytes int64) {
	if done := b.done.Add(bytes); b.cfg.Progress != nil {
		b.cfg.Progress(done, b.total.Load())
	}
}
