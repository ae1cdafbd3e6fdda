package index

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// A Portable is an index that travels with its shards. It says nothing of where
// they are, and has a checksum for every member.
type Portable struct {
	file *file
}

// OpenPortable maps a portable index.
func OpenPortable(path string) (*Portable, error) {
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	return asPortable(f)
}

func asPortable(f *file) (*Portable, error) {
	if slices.ContainsFunc(f.shards, func(s shardInfo) bool { return s.checked == 0 }) {
		f.close()
		return nil, errors.New("it is a cached index, which has no checksums")
	}
	return &Portable{f}, nil
}

// Names lists the shards that the index describes.
func (p *Portable) Names() []string {
	names := make([]string, len(p.file.shards))
	for i := range names {
		names[i] = p.file.shards[i].name
	}
	return names
}

// Close releases the index.
func (p *Portable) Close() { p.file.close() }

// match returns, for each shard, its row in the portable index or -1. When only
// a subdirectory is mounted, the index knows the shards by longer names.
func (p *Portable) match(shards []Shard) []int {
	rows := map[string]int{}
	for n := range p.file.shards {
		rows[p.file.shards[n].name] = n
	}
	above, prefix := strings.TrimSuffix(shards[0].Location, shards[0].Name), ""
	for above != "" && !slices.ContainsFunc(shards, func(s Shard) bool { _, ok := rows[prefix+s.Name]; return ok }) {
		var dir string
		above, dir = path.Split(strings.TrimSuffix(above, "/"))
		prefix = dir + "/" + prefix
	}
	matched := make([]int, len(shards))
	for i, s := range shards {
		n, ok := rows[prefix+s.Name]
		if !ok {
			n = -1
		}
		matched[i] = n
	}
	return matched
}

// outdated is a shard that the portable index does not describe as it is now,
// and what it says of it, if anything.
type outdated struct {
	shard int
	was   *shardInfo
}

// borrow makes the portable index the donor of every shard that it still fits.
func (b *build) borrow(ctx context.Context) (rest []outdated, err error) {
	p := b.cfg.Portable
	if p == nil {
		return nil, nil
	}
	rows := p.match(b.cfg.Shards)
	err = eachShard(ctx, len(rows), func(ctx context.Context, i int) error {
		if rows[i] < 0 || b.cfg.Checksums {
			return nil
		}
		info := &p.file.shards[rows[i]]
		ok, err := b.fits(ctx, i, info)
		if err != nil {
			return fmt.Errorf("shard %s: %w", b.cfg.Shards[i].Location, err)
		}
		if ok {
			// Not the shard's own version: the section was never compared with
			// all of it, so it must not pass for a scan once the index is gone.
			b.donors[i] = donor{file: p.file, shard: rows[i], version: info.section.id}
		}
		return nil
	})
	for i, row := range rows {
		if row < 0 {
			rest = append(rest, outdated{i, nil})
		} else if b.donors[i].file == nil {
			rest = append(rest, outdated{i, &p.file.shards[row]})
		}
	}
	return rest, err
}

// fits compares a shard's size, first and last headers and end marker with the
// index. That finds members added or dropped at the end. Of a remote shard it
// compares the size alone, and leaves the end marker to the last member's read.
func (b *build) fits(ctx context.Context, i int, info *shardInfo) (bool, error) {
	if sameSize := uint64(b.cfg.Shards[i].Size) == info.size; !sameSize || b.cfg.Shards[i].Remote {
		return sameSize, nil
	}
	r, err := b.cfg.Open(ctx, i)
	if err != nil {
		return false, err
	}
	defer r.Close()
	for _, probe := range info.probes {
		data := make([]byte, probe.size)
		if n, err := r.ReadAt(data, int64(probe.off)); n < len(data) {
			return false, err
		}
		if !probe.matches(data) {
			return false, nil
		}
	}
	return true, nil
}

// checkOutdated judges the shards that had to be scanned despite the portable index.
func (x *Index) checkOutdated(shards []outdated) error {
	for _, o := range shards {
		if now := x.Summary(o.shard); o.was != nil && now.Unfinished && now.Files < int64(o.was.members) {
			return fmt.Errorf("shard %s: it is cut short: it has %d files and no end marker, and %s lists %d; copy the shard again",
				x.cfg.Shards[o.shard].Location, now.Files, x.cfg.Portable.file.path, o.was.members)
		}
	}
	if len(shards) > 0 && !x.cfg.Checksums {
		x.cfg.Log.Warn(fmt.Sprintf("%s is out of date for %d of %d shards (first: %s), which were scanned instead; run shardfs index again",
			x.cfg.Portable.file.path, len(shards), len(x.cfg.Shards), x.cfg.Shards[shards[0].shard].Name))
	}
	return nil
}

// Export writes a portable index to path, whole or not at all. The index must
// have been opened with Checksums. The same shards give the same bytes.
func (x *Index) Export(path string) error {
	if !x.cfg.Checksums {
		return errors.New("the index has no checksums")
	}
	temp := path + "." + rand.Text()[:8] + tempSuffix
	out, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	if damage := x.read(func(f *file) { err = f.export(out) }); damage != nil {
		err = damage
	}
	if err = errors.Join(err, out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

func (f *file) export(out *os.File) error {
	c := catalog{shards: slices.Clone(f.shards), mergedAt: f.mergedAt, notes: f.notes}
	var size uint64
	var err error
	write := func(data []byte) {
		if err == nil {
			_, err = out.WriteAt(data, int64(size))
		}
		size += uint64(len(data))
	}
	move := func(e *extent) {
		f.blob(*e).Verified()
		data := f.bytes(*e)
		e.off = size
		write(data)
	}
	write([]byte(magic))
	for i := range c.shards {
		c.shards[i].version = 0
		move(&c.shards[i].section)
	}
	move(&c.mergedAt)
	write(appendFooter(c.encode()))
	return err
}
