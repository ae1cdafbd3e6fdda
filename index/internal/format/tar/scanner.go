package tar

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"shardfs/index/internal/window"
)

const (
	blockSize = 512

	// maxExtension bounds the long names and PAX records of one member.
	maxExtension = 1 << 20

	// maxArchive keeps offsets in a stream, whose size is not known, from overflowing.
	maxArchive = 1 << 62

	// usualPadding is an end marker and what fills up tar's default record. A
	// longer run of zeros is also what a preallocated, unfinished download has.
	usualPadding = 2*blockSize + 10240

	// maxPadding is more than any writer's blocking leaves between two archives.
	maxPadding = 1 << 20

	headerRead = 2<<10 + blockSize // a PAX header, its records, the header after them and a label

	// smallStride is the distance between members below which copying their
	// data costs less than a system call for each header.
	smallStride = 6 << 10

	remedy = "copy or pack the shard again"
)

// Kind is the type of a member.
type Kind uint8

// The kinds of member.
const (
	File Kind = iota
	Directory
	HardLink
	Symlink
	Special // a device or FIFO
	VolumeLabel
)

// A Member is one entry of the archive, with its extension headers applied.
type Member struct {
	Name      string
	Target    string // of a link
	Kind      Kind
	Mode      uint16 // the permission bits
	StaysLink bool   // it has the comment names.StaysLink
	Start     int64  // of its first header
	Offset    int64  // of its data
	Size      int64  // of its data as it is stored
	ModTime   int64  // in nanoseconds since 1970
	Sparse    *Sparse
}

// A scanner walks the members of one archive.
type scanner struct {
	// readsAllData says that the caller asks for the Bytes of every member.
	readsAllData bool

	in           *window.Window
	pos          int64
	stride       int64  // moving average of the distance between members
	previous     Member // to say where damage is
	global       overrides
	nameField    [100]byte // of the previous member
	lastEnd      int64     // see End
	hasEndMarker bool
	concatenated bool
}

// newScanner returns a scanner at the start of an archive.
func newScanner(in *window.Window) *scanner { return &scanner{in: in} }

// HasEndMarker reports, after Next has returned io.EOF, whether the archive ended as
// a finished one does. If not, it may have been cut between two members.
func (s *scanner) HasEndMarker() bool { return s.hasEndMarker }

// Concatenated reports whether members have followed an end marker.
func (s *scanner) Concatenated() bool { return s.concatenated }

// End returns the offset just past the last member that Next has passed.
func (s *scanner) End() int64 { return s.lastEnd }

// HeaderName returns the name field of the latest member: its name as a reader sees it that
// knows neither prefixes nor extension headers.
func (s *scanner) HeaderName() string {
	name := cString(s.nameField[:])
	if string(name) == s.previous.Name {
		return s.previous.Name
	}
	return string(name)
}

// Bytes returns n bytes of the archive, valid until the next call of any method.
// In a stream they must be of the latest member, and off must not go back.
func (s *scanner) Bytes(off int64, n int) ([]byte, error) {
	s.in.Hold(off)
	b, err := s.in.Read(off, n, s.readSize())
	if err == nil && len(b) < n {
		err = s.cutShortError(s.previous)
	}
	return b, err
}

// Next returns the next member, or io.EOF after the last.
func (s *scanner) Next() (Member, error) {
	if s.pos > 0 && s.in.IsStream() {
		// A stream's size is not known, so read the previous member's last block to see that it is whole.
		if _, err := s.Bytes(s.pos-blockSize, blockSize); err != nil {
			return Member{}, err
		}
	}
	if err := s.skipZeros(); err != nil {
		return Member{}, err
	}
	start := s.pos
	var local overrides
	for {
		h, err := s.header()
		if err != nil {
			return Member{}, err
		}
		if !h.isExtension() {
			return s.member(h, start, local)
		}
		global := h.typeflag() == typeGlobal
		if err := s.extension(h, start, &local); err != nil {
			return Member{}, err
		}
		if global && local == (overrides{}) {
			s.lastEnd = s.pos
			if err := s.skipZeros(); err != nil {
				return Member{}, err
			}
			start = s.pos
		}
	}
}

// Recover moves on to the next header after Next has failed, and reports false if
// there is none. It may stop inside a member that is a tar itself.
func (s *scanner) Recover() bool {
	s.previous = Member{}
	for {
		s.pos += blockSize
		s.in.Hold(s.pos - blockSize)
		b, err := s.in.Read(s.pos, blockSize, window.StreamRead)
		if err != nil || len(b) < blockSize {
			return false
		}
		if isHeader(b) {
			return true
		}
	}
}

// skipZeros moves past an end marker and its padding, to the first header of a
// concatenated archive, or returns io.EOF if nothing else follows.
func (s *scanner) skipZeros() error {
	start := s.pos
	intact := false // the block before the zeros is not all zeros itself
	for ahead := s.readSize(); ; ahead = window.StreamRead {
		b, err := s.in.Read(s.pos, blockSize, ahead)
		if err != nil {
			return err
		}
		n := int64(len(b))
		if n == 0 {
			break
		}
		if !isZero(b) {
			zeroBytes := s.pos - start
			if zeroBytes == blockSize || zeroBytes > maxPadding {
				return s.damage(start, "zeros stand where a header should be")
			}
			s.concatenated = s.concatenated || s.pos > start
			s.in.Hold(s.pos)
			_, err := s.isPadding(start, intact)
			return err
		}
		if s.pos == start && start > 0 {
			b, err = s.in.Read(start-blockSize, blockSize, window.StreamRead)
			if err != nil {
				return err
			}
			intact = !isZero(b)
		}
		s.pos += n
		s.in.Hold(s.pos)
	}
	switch {
	case s.pos == 0:
		return errors.New("the file is empty; " + remedy)
	case start == 0 && (s.pos < blockSize || s.pos > usualPadding):
		return errors.New("the file holds nothing but zeros; " + remedy)
	}
	padding, err := s.isPadding(start, intact)
	s.hasEndMarker = padding && s.pos-start >= blockSize
	return cmp.Or(err, io.EOF)
}

// isPadding reports whether the zeros from start to the scanner's position are surely the
// writer's own padding. Up to usualPadding they are. A longer run needs two signs: it fills up
// a record whose size is a power of two, and the member before it is intact, which means that
// it does not end in zeros. With neither sign, that member has been cut, which is an error.
func (s *scanner) isPadding(start int64, intact bool) (bool, error) {
	if s.pos-start <= usualPadding || start == 0 {
		return true, nil
	}
	fills := s.pos&-s.pos >= s.pos-start-2*blockSize
	if !fills && !intact {
		return false, fmt.Errorf("member %q ends in zeros that go on to byte %d, as in an unfinished download; "+
			"%s, without extra padding", s.previous.Name, s.pos, remedy)
	}
	return fills && intact, nil
}

// readSize reads far ahead while members are small, and little more than the
// headers once it is cheaper to skip the data than to copy it.
func (s *scanner) readSize() int {
	if s.stride < smallStride || s.readsAllData && s.stride < window.StreamRead/4 {
		return window.StreamRead
	}
	return headerRead
}

// header reads the block at the scanner's position and checks it.
func (s *scanner) header() (*header, error) {
	b, err := s.in.Read(s.pos, blockSize, s.readSize())
	switch {
	case err != nil:
		return nil, err
	case isHeader(b):
		return (*header)(b), nil
	case s.pos == 0 && !hasMagic(b):
		return nil, notTar(b)
	case len(b) < blockSize:
		return nil, s.damage(s.in.Size(), "the file is cut short in a header")
	default:
		return nil, s.damage(s.pos, "a header has a bad checksum")
	}
}

// extension applies a header that describes the member or members after it.
func (s *scanner) extension(h *header, start int64, local *overrides) error {
	at := s.pos
	flag := h.typeflag()
	size, ok := h.size()
	switch {
	case !ok:
		return s.damage(at, errBadNumber.Error())
	case size > maxExtension || at-start+size > maxExtension:
		return s.damage(at, "a member's extended headers exceed the limit of 1 MiB")
	}
	padded := int(size + -size&(blockSize-1))
	data, err := s.in.Read(at+blockSize, padded, s.readSize())
	if err != nil {
		return err
	}
	if len(data) < padded {
		return s.damage(s.in.Size(), "the file is cut short in an extended header")
	}
	data = data[:size]
	s.pos = at + blockSize + int64(padded)
	switch flag {
	case typeLongName:
		local.name = string(cString(data))
	case typeLongLink:
		local.target = string(cString(data))
	case typeGlobal:
		err = s.global.parsePAX(data)
	default:
		err = local.parsePAX(data)
	}
	if err != nil {
		return s.damage(at, err.Error())
	}
	return nil
}

func (s *scanner) member(h *header, start int64, local overrides) (Member, error) {
	// Of a global header only the time is honoured: one name or size for every
	// member makes no sense.
	if !local.hasModTime {
		local.modTime = s.global.modTime
		local.hasModTime = s.global.hasModTime
	}
	copy(s.nameField[:], h[:])
	m, err := h.member(local)
	if errors.Is(err, errBadNumber) {
		err = s.damage(s.pos, err.Error())
	}
	if err != nil {
		return Member{}, err
	}
	m.Start = start
	m.Offset = s.pos + blockSize
	if m.Kind == File && (local.sparse.present || h.typeflag() == typeSparse) {
		err := s.readMap(&m, h, local.sparse)
		if errors.Is(err, errBadMap) || errors.Is(err, errLargeMap) || errors.Is(err, errCutMap) {
			err = s.damage(s.pos, err.Error())
		}
		if err != nil {
			return Member{}, err
		}
	}
	padding := -m.Size & (blockSize - 1)
	room := min(s.in.Size(), maxArchive) - m.Offset
	if m.Size > room-padding {
		return Member{}, s.cutShortError(m)
	}
	s.pos = m.Offset + m.Size + padding
	s.stride += (min(s.pos-start, window.StreamRead) - s.stride) / 8
	s.previous = m
	s.lastEnd = s.pos
	return m, nil
}

func (s *scanner) cutShortError(m Member) error {
	at := ""
	if s.in.Size() < maxArchive {
		at = fmt.Sprint(" at byte ", s.in.Size())
	}
	return fmt.Errorf("the file is cut short%s, in member %q (%d bytes from byte %d); %s",
		at, m.Name, m.Size, m.Offset, remedy)
}

func (s *scanner) damage(at int64, what string) error {
	if s.previous.Name == "" {
		return fmt.Errorf("%s at byte %d; %s", what, at, remedy)
	}
	return fmt.Errorf("%s at byte %d, after member %q; %s", what, at, s.previous.Name, remedy)
}
