package pack

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"shardfs/index"
)

// Shards are in GNU's format, which takes any bytes for a name and any size. Config.Exact adds PAX
// records, for the fractions of seconds.
const (
	blockSize = 512
	endSize   = 2 * blockSize
	shortName = 100 // a longer one has a header and blocks of its own
)

// The type flags of headers.
const (
	fileKind       = '0'
	symlinkKind    = '2'
	directoryKind  = '5'
	longTargetKind = 'K'
	longNameKind   = 'L'
	recordsKind    = 'x'
)

// modTime is that of every member without Config.Exact, so that a copy of the source gives the same
// shards. It is the start of 2000, since GNU tar warns of 1970.
const modTime = 946_684_800

func padded(size int64) int64 { return size + -size&(blockSize-1) }

// A member is a file of the source, or a .cls member that holds a label.
type member struct {
	name  string
	size  int64
	file  *file
	label string
}

// attributes returns what the member's header holds besides its name and size.
func (m member) attributes() exactFile {
	usual := exactFile{kind: fileKind, mode: 0o644, modTime: unix.Timespec{Sec: modTime}}
	switch {
	case m.file != nil && m.file.exact != nil:
		return *m.file.exact
	case m.file != nil && m.file.executable:
		usual.mode = 0o755
	}
	return usual
}

func (m member) kind() byte { return m.attributes().kind }

// records returns the PAX records for what a header cannot hold.
func (a exactFile) records() (records string) {
	add := func(key, value string) {
		size := len(key) + len(value) + len("00 =\n") // it always has two digits
		records += fmt.Sprintf("%d %s=%s\n", size, key, value)
	}
	seconds, nanoseconds := a.modTime.Unix()
	switch {
	case seconds < 0 && nanoseconds != 0:
		add("mtime", fmt.Sprintf("-%d.%09d", -(seconds+1), 1e9-nanoseconds))
	case seconds < 0 || nanoseconds != 0:
		add("mtime", fmt.Sprintf("%d.%09d", seconds, nanoseconds))
	}
	if a.kind == symlinkKind {
		add("comment", index.StaysLink)
	}
	return records
}

func (m member) headerSize() int64 {
	a := m.attributes()
	size := int64(blockSize)
	for _, text := range [...]string{m.name, a.target} {
		if len(text) > shortName {
			size += blockSize + padded(int64(len(text))+1)
		}
	}
	if a.hasRecords() {
		size += 2 * blockSize
	}
	return size
}

func (a exactFile) hasRecords() bool {
	return a.modTime.Sec < 0 || a.modTime.Nsec != 0 || a.kind == symlinkKind
}

func (m member) storedSize() int64 { return m.headerSize() + padded(m.size) }

func (g *group) members(yield func(member) bool) {
	if g.class != unlabelled {
		label := strconv.Itoa(int(g.class))
		if !yield(member{name: keyOf(g.files[0].name) + ".cls", size: int64(len(label)), label: label}) {
			return
		}
	}
	for i := range g.files {
		f := &g.files[i]
		if !yield(member{name: f.name, size: f.size, file: f}) {
			return
		}
	}
}

func (g *group) size() (size int64) {
	for m := range g.members {
		size += m.storedSize()
	}
	return size
}

// appendHeaders does without archive/tar, which would take a seventh of all the time for small files.
func (m member) appendHeaders(out []byte) []byte {
	a := m.attributes()
	if a.hasRecords() {
		out = appendExtension(out, recordsKind, "././@PaxHeader", a.records())
	}
	if len(a.target) > shortName {
		out = appendExtension(out, longTargetKind, "././@LongLink", a.target+"\x00")
	}
	if len(m.name) > shortName {
		out = appendExtension(out, longNameKind, "././@LongLink", m.name+"\x00")
	}
	return appendHeader(out, m.name, m.size, a)
}

func appendExtension(out []byte, kind byte, name, data string) []byte {
	size := int64(len(data))
	out = append(appendHeader(out, name, size, exactFile{kind: kind}), data...)
	return append(out, make([]byte, padded(size)-size)...)
}

func appendHeader(out []byte, name string, size int64, a exactFile) []byte {
	out = append(out, make([]byte, blockSize)...)
	h := out[len(out)-blockSize:]
	copy(h[:shortName], name)
	putNumber(h[100:108], a.mode)
	putNumber(h[108:116], 0) // the owner
	putNumber(h[116:124], 0) // the group
	putNumber(h[124:136], size)
	seconds, _ := a.modTime.Unix()
	putNumber(h[136:148], max(seconds, 0))
	h[156] = a.kind
	copy(h[157:157+shortName], a.target)
	if a.kind == recordsKind || a.hasRecords() {
		copy(h[257:], "ustar\x0000")
	} else {
		copy(h[257:], "ustar  ")
	}
	copy(h[148:156], "        ")
	var sum int64
	for _, b := range h[:265] { // the rest is zeros
		sum += int64(b)
	}
	putNumber(h[148:155], sum)
	return out
}

// putNumber writes octal digits and a NUL, or if those cannot hold it, base 256.
func putNumber(field []byte, n int64) {
	if n>>(3*(len(field)-1)) != 0 {
		field[0] = 0x80
		binary.BigEndian.PutUint64(field[len(field)-8:], uint64(n))
		return
	}
	field[len(field)-1] = 0
	for i := len(field) - 2; i >= 0; i, n = i-1, n>>3 {
		field[i] = '0' + byte(n&7)
	}
}

// fill fills p with the bytes of a tar from offset off on. p must have capacity for one more
// byte. The first of the groups starts at offset at, which is at or before off.
func fill(p []byte, off int64, groups []group, at int64, src *source) error {
	// within returns the part of p that a stretch of the tar covers, and where that is in the stretch.
	within := func(start, size int64) ([]byte, int64) {
		from := min(max(start-off, 0), int64(len(p)))
		to := min(max(start+size-off, 0), int64(len(p)))
		return p[from:to], min(max(off-start, 0), size)
	}
	var headers []byte
	for i := 0; i < len(groups) && at < off+int64(len(p)); i++ {
		for m := range groups[i].members {
			part, skip := within(at, m.headerSize())
			if len(part) > 0 {
				headers = m.appendHeaders(headers[:0])
				copy(part, headers[skip:])
			}
			data, skip := within(at+m.headerSize(), m.size)
			switch {
			case m.file == nil:
				copy(data, m.label[skip:])
			case !m.file.isRegular():
			case len(data) > 0 || len(part) > 0 && m.size == 0:
				if err := src.read(m.file, data, skip); err != nil {
					return err
				}
			}
			padding, _ := within(at+m.headerSize()+m.size, padded(m.size)-m.size)
			clear(padding)
			at += m.storedSize()
		}
	}
	end, _ := within(at, endSize)
	clear(end)
	return nil
}
