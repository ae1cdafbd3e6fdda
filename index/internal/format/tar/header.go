package tar

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"strings"
)

// A header is one block, laid out as POSIX describes ustar:
//
//	  0 name[100]    100 mode[8]      108 uid[8]     116 gid[8]
//	124 size[12]     136 mtime[12]    148 chksum[8]  156 typeflag
//	157 linkname[100]  257 magic[6]   263 version[2] 345 prefix[155]
type header [blockSize]byte

const (
	typeLongName = 'L'
	typeLongLink = 'K'
	typePAX      = 'x'
	typeSunPAX   = 'X'
	typeGlobal   = 'g'
)

var errBadNumber = errors.New("a header has an invalid number")

func (h *header) typeflag() byte { return h[156] }

func (h *header) size() (int64, bool) {
	n, ok := number(h[124:136])
	return n, ok && n >= 0
}

func (h *header) isExtension() bool {
	switch h.typeflag() {
	case typeLongName, typeLongLink, typePAX, typeSunPAX, typeGlobal:
		return true
	}
	return false
}

// checksumOK accepts the sum of unsigned bytes, and that of signed bytes which
// old Sun tars wrote. The checksum's own field counts as spaces.
func (h *header) checksumOK() bool {
	want, ok := number(h[148:156])
	if !ok {
		return false
	}
	// Bytes are added eight at a time, in four 16-bit lanes that cannot overflow.
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64
	for i := 0; i < blockSize; i += 8 {
		word := binary.LittleEndian.Uint64(h[i:])
		lanes += word&evenBytes + word>>8&evenBytes
	}
	sum := int64(lanes&0xffff + lanes>>16&0xffff + lanes>>32&0xffff + lanes>>48)
	for _, c := range h[148:156] {
		sum += ' ' - int64(c)
	}
	if sum == want {
		return true
	}
	for i, c := range h {
		if c >= 0x80 && (i < 148 || i >= 156) {
			sum -= 256
		}
	}
	return sum == want
}

func (h *header) name() string {
	name := cString(h[:100])
	prefix := h[345:500]
	if string(h[508:]) == "tar\x00" {
		prefix = prefix[:131] // star keeps times in the rest
	}
	// The GNU format, whose magic ends in a space, has no prefix.
	if string(h[257:263]) != "ustar\x00" || prefix[0] == 0 {
		return string(name)
	}
	return string(cString(prefix)) + "/" + string(name)
}

// member decodes the header, all but its position.
func (h *header) member(o overrides) (Member, error) {
	m := Member{Name: cmp.Or(o.sparse.name, o.name), ModTime: o.modTime, Size: o.size, StaysLink: o.staysLink}
	if m.Name == "" {
		m.Name = h.name()
	}
	mode, modeOK := number(h[100:108])
	m.Mode = uint16(mode & 0o7777)
	sizeOK, timeOK := true, true
	if !o.hasSize {
		m.Size, sizeOK = h.size()
	}
	if !o.hasModTime {
		var seconds int64
		seconds, timeOK = number(h[136:148])
		m.ModTime = nanoseconds(seconds, 0)
	}
	if !modeOK || !sizeOK || !timeOK {
		return m, errBadNumber
	}

	flag := h.typeflag()
	switch {
	case flag == 'M':
		return m, errors.New("it is a later volume of a multi-volume archive; pack it again as whole shards")
	case flag == '1' || flag == '2':
		m.Kind = HardLink
		m.Size = 0
		m.Target = o.target
		if flag == '2' {
			m.Kind = Symlink
		}
		if m.Target == "" {
			m.Target = string(cString(h[157:257]))
		}
	case flag == '3' || flag == '4' || flag == '6':
		m.Kind = Special
		m.Size = 0
	case flag == '5':
		m.Kind = Directory
		m.Size = 0
	case flag == 'V':
		m.Kind = VolumeLabel
	case flag == 'D' || m.Size == 0 && strings.HasSuffix(m.Name, "/"):
		// These are GNU's directory dumps, and directories from before there was a type for them.
		m.Kind = Directory
	}
	// POSIX has every other type read as a regular file.
	return m, nil
}

// number parses an octal field, or a base-256 one if its top bit is set.
func number(field []byte) (int64, bool) {
	if field[0]&0x80 != 0 {
		n := int64(int8(field[0]<<1) >> 1)
		for _, c := range field[1:] {
			if n > math.MaxInt64>>8 || n < math.MinInt64>>8 {
				return 0, false
			}
			n = n<<8 | int64(c)
		}
		return n, true
	}
	var i int
	var n int64
	for i < len(field) && (field[i] == ' ' || field[i] == 0) {
		i++
	}
	for ; i < len(field) && field[i]-'0' < 8; i++ {
		n = n<<3 | int64(field[i]-'0')
	}
	for i < len(field) && field[i] == ' ' {
		i++
	}
	return n, i == len(field) || field[i] == 0
}

// nanoseconds joins the parts of a time, clamped to the years 1678 to 2262.
func nanoseconds(seconds, fraction int64) int64 {
	const limit = math.MaxInt64/1_000_000_000 - 1
	return min(max(seconds, -limit), limit)*1e9 + fraction
}

func cString(b []byte) []byte {
	end := bytes.IndexByte(b, 0)
	if end < 0 {
		return b
	}
	return b[:end]
}

var zeros [blockSize]byte

func isZero(b []byte) bool { return bytes.Equal(b, zeros[:len(b)]) }

func hasMagic(b []byte) bool { return len(b) >= 262 && string(b[257:262]) == "ustar" }

// isHeader reports whether head starts with a block that has a valid checksum.
func isHeader(head []byte) bool { return len(head) >= blockSize && (*header)(head).checksumOK() }
