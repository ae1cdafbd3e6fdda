package index

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// A Portable is an index that travels with its shards. It says nothing of where
// they are, and has a checksum for every member.
type Portable struct {
	file *file
	rows *portableRows
}

// portableRows finds shards by where they are. It is filled at its first use.
type portableRows struct {
	filled    sync.Once
	byAddress map[address]int
	byOuter   map[string]int // the first shard in each outer tar
}

// An address is where a shard starts. The offset is 0 unless it is nested.
type address struct {
	file   string
	offset int64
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
	f.isPortable = true
	return &Portable{file: f, rows: new(portableRows)}, nil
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

func (p *Portable) mapRows() {
	p.rows.byAddress = make(map[address]int, len(p.file.shards))
	p.rows.byOuter = map[string]int{}
	for n, s := range slices.Backward(p.file.shards) {
		p.rows.byAddress[address{cmp.Or(s.outer, s.name), int64(s.offset)}] = n
		if s.outer != "" {
			p.rows.byOuter[s.outer] = n
		}
	}
}

func (p *Portable) find(file string, offset int64) (row int, ok bool) {
	p.rows.filled.Do(p.mapRows)
	row, ok = p.rows.byAddress[address{file, offset}]
	return row, ok
}

// firstIn returns the row of a file, or of the first shard that is nested in it.
func (p *Portable) firstIn(file string) (row int, ok bool) {
	row, ok = p.find(file, 0)
	if !ok {
		row, ok = p.rows.byOuter[file]
	}
	return row, ok
}

// Lists reports whether name is among the Names.
func (p *Portable) Lists(name string) bool {
	_, ok := p.firstIn(name)
	return ok
}

// FirstPart returns the Shard.FirstPart of one of the Names.
func (p *Portable) FirstPart(name string) string {
	row, ok := p.firstIn(name)
	if !ok {
		return ""
	}
	return p.file.shards[row].firstPart
}

// Describes reports whether r is the file that the index has under a name, by its ends and
// the start of its first member. That tells apart datasets whose shards are named alike.
func (p *Portable) Describes(name string, r io.ReaderAt) bool {
	row, ok := p.firstIn(name)
	if !ok {
		return false
	}
	info := &p.file.shards[row]
	spans := slices.Clone(info.probes[:])
	_ = guard(func() { // the probes will do
		if info.isPlainTar() && info.members > 0 {
			s := p.file.section(row)
			if first := s.members.Row(0); first.Get(colFlags)&flagSymlink == 0 {
				spans = append(spans, s.chunk(first, 0))
			}
		}
	})
	ok, _ = matchAll(io.NewSectionReader(r, int64(info.offset), int64(info.size)), spans)
	return ok
}

func matchAll(r io.ReaderAt, spans []span) (bool, error) {
	for _, s := range spans {
		data := make([]byte, s.size)
		if s.size == 0 {
			continue
		}
		if n, err := r.ReadAt(data, int64(s.off)); n < len(data) {
			return false, err
		}
		if !s.matches(data) {
			return false, nil
		}
	}
	return true, nil
}

// prefixOf returns what the index has before the shards' names. When only a subdirectory
// is mounted, it knows them by longer ones.
func (p *Portable) prefixOf(shards []Shard) (prefix string) {
	isListed := func(s Shard) bool {
		_, ok := p.find(prefix+s.fileName(), s.Offset)
		return ok
	}
	for above := shards[0].above(); above != "" && !slices.ContainsFunc(shards, isListed); {
		var dir string
		above, dir = path.Split(strings.TrimSuffix(above, "/"))
		prefix = dir + "/" + prefix
	}
	return prefix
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
