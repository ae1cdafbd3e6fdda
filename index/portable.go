package index

import (
	"cmp"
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

// Names lists the files that the index describes: its shards, or the tars that
// they are nested in.
func (p *Portable) Names() []string {
	names, seen := []string{}, map[string]bool{}
	for i := range p.file.shards {
		if name := cmp.Or(p.file.shards[i].outer, p.file.shards[i].name); !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

// Nested lists the shards that the index describes inside an outer tar.
func (p *Portable) Nested(outer string) (names []string) {
	for i := range p.file.shards {
		if p.file.shards[i].outer == outer {
			names = append(names, p.file.shards[i].name)
		}
	}
	return names
}

// Close releases the index.
func (p *Portable) Close() { p.file.close() }

// match returns, for each shard, its row in the portable index or -1. When only
// a subdirectory is mounted, the index knows the shards by longer names.
func (p *Portable) match(shards []Shard) []int {
	type address struct {
		file   string
		offset int64
	}
	rows := map[address]int{}
	for n, s := range p.file.shards {
		rows[address{cmp.Or(s.outer, s.name), int64(s.offset)}] = n
	}
	above, prefix := shards[0].above(), ""
	find := func(s Shard) (int, bool) {
		n, ok := rows[address{prefix + cmp.Or(s.Outer, s.Name), s.Offset}]
		return n, ok
	}
	for above != "" && !slices.ContainsFunc(shards, func(s Shard) bool { _, ok := find(s); return ok }) {
		var dir string
		above, dir = path.Split(strings.TrimSuffix(above, "/"))
		prefix = dir + "/" + prefix
	}
	matched := make([]int, len(shards))
	for i, s := range shards {
		n, ok := find(s)
		if !ok {
			n = -1
		}
		matched[i] = n
	}
	return matched
}

// borrow makes the portable index the donor of every shard that it still fits.
func (b *build) borrow(ctx context.Context) error {
	p := b.cfg.Portable
	if p == nil {
		return nil
	}
	rows := p.match(b.cfg.Shards)
	return eachShard(ctx, len(rows), func(ctx context.Context, i int) error {
		if rows[i] < 0 {
			return nil
		}
		info := &p.file.shards[rows[i]]
		if b.donors[i].was = info; b.cfg.Checksums || !b.serves(info, i) {
			return nil
		}
		ok, err := b.fits(ctx, i, info)
		if err != nil {
			return fmt.Errorf("shard %s: %w", b.cfg.Shards[i].Location, err)
		}
		if ok {
			// Not the shard's own version: the section was never compared with
			// all of it, so it must not pass for a scan once the index is gone.
			b.donors[i] = donor{file: p.file, shard: rows[i], version: info.section.id, borrowed: true}
		}
		return nil
	})
}

// fits compares a shard's size and probes with the index. That finds members added
// or dropped at the end. Of a remote shard it compares the size alone, and leaves
// the rest to the reads of its members.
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

// warnIfOutdated tells of the shards that had to be scanned despite the portable index.
func (b *build) warnIfOutdated() {
	if b.cfg.Portable == nil || b.cfg.Checksums {
		return
	}
	var scanned []string
	why, remedy := "is out of date", "run shardfs index again"
	for i, d := range b.donors {
		if d.borrowed || d.skipped != nil {
			continue
		}
		if scanned = append(scanned, b.cfg.Shards[i].Name); d.was != nil && !b.serves(d.was, i) {
			why, remedy = "has other keys or labels", "run shardfs index with this mount's shards, --label and --key-dot"
		}
	}
	if len(scanned) > 0 {
		b.cfg.Log.Warn(fmt.Sprintf("%s %s for %d of %d shards (first: %s), which were scanned instead; %s",
			b.cfg.Portable.file.path, why, len(scanned), len(b.donors), scanned[0], remedy))
	}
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
	c := f.catalog
	c.shards = slices.Clone(f.shards)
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
	move(&c.classesAt)
	write(appendFooter(c.encode()))
	return err
}
