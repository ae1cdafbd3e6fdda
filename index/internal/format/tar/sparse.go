package tar

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"shardfs/index/internal/window"
)

// Sparse describes a member whose holes are left out. Its data is its runs, one
// after another.
type Sparse struct {
	Size int64 // with the holes
	Runs []Run // in order, and none empty
}

// A Run is a range of a sparse member that is stored.
type Run struct{ At, Size int64 }

const (
	typeSparse = 'S'

	maxSparseMap  = 16 << 20
	maxSparseSize = 1 << 50
)

var (
	errBadMap   = errors.New("a sparse member's map is invalid")
	errLargeMap = errors.New("a sparse member's map exceeds the limit of 16 MiB")
	errCutMap   = errors.New("the file is cut short in a sparse member's map")
)

// paxSparse gathers the GNU.sparse records. Versions 0.0 and 0.1 list the runs
// there, and 1.0 at the start of the data.
type paxSparse struct {
	present          bool
	name, size, list string
	major            string
}

func (p *paxSparse) set(key, value string, listed *strings.Builder) {
	p.present = true
	switch key {
	case "name":
		p.name = value
	case "size", "realsize":
		p.size = value
	case "major":
		p.major = value
	case "map", "offset", "numbytes":
		listed.WriteString(value + ",")
		p.list = listed.String()
	}
}

// readMap fills in a sparse member. It moves the member's Offset past a map that
// lies after its header, and h is not valid afterwards.
func (s *scanner) readMap(m *Member, h *header, pax paxSparse) (err error) {
	var numbers []int64
	size, sizeErr := strconv.ParseInt(pax.size, 10, 64)
	ok := sizeErr == nil
	switch {
	case h.typeflag() == typeSparse:
		size, ok = number(h[483:495])
		numbers, err = s.gnuMap(m, h)
	case pax.major == "1":
		numbers, err = s.leadingMap(m)
	case pax.major == "" || pax.major == "0":
		numbers, err = decimals(strings.FieldsFunc(pax.list, func(r rune) bool { return r == ',' }))
	default:
		ok = false
	}
	if err != nil {
		return err
	}
	if !ok || size < 0 || size > maxSparseSize || len(numbers)%2 != 0 {
		return errBadMap
	}
	m.Sparse = &Sparse{Size: size}
	var end, stored int64
	for i := 0; i < len(numbers); i += 2 {
		r := Run{numbers[i], numbers[i+1]}
		if r.At < end || r.Size < 0 || r.Size > size-r.At {
			return errBadMap
		}
		end = r.At + r.Size
		stored += r.Size
		if r.Size > 0 {
			m.Sparse.Runs = append(m.Sparse.Runs, r)
		}
	}
	if stored != m.Size {
		return errBadMap
	}
	return nil
}

// gnuMap reads pairs of 12-byte numbers: four in the header, and 21 in each block
// after it. The byte after the pairs says whether another block follows.
func (s *scanner) gnuMap(m *Member, h *header) (numbers []int64, err error) {
	for pairs := h[386:483]; ; pairs = pairs[:21*24+1] {
		more := pairs[len(pairs)-1] != 0
		for ; len(pairs) > 1 && pairs[0] != 0; pairs = pairs[24:] {
			at, atOK := number(pairs[:12])
			size, sizeOK := number(pairs[12:24])
			if !atOK || !sizeOK {
				return nil, errBadMap
			}
			numbers = append(numbers, at, size)
		}
		if !more {
			return numbers, nil
		}
		pairs, err = s.mapBlock(m)
		if err != nil {
			return nil, err
		}
	}
}

// leadingMap reads lines of decimals: the number of runs, and then two for each.
func (s *scanner) leadingMap(m *Member) ([]int64, error) {
	var text []byte
	var lines int64
	for {
		m.Size -= blockSize
		if m.Size < 0 {
			return nil, errBadMap
		}
		block, err := s.mapBlock(m)
		if err != nil {
			return nil, err
		}
		text = append(text, block...)
		lines += int64(bytes.Count(block, []byte("\n")))
		first, _, _ := bytes.Cut(text[:blockSize], []byte("\n"))
		runs, err := strconv.ParseUint(string(first), 10, 31)
		if err != nil {
			return nil, errBadMap
		}
		want := 1 + 2*int64(runs)
		if lines >= want {
			return decimals(strings.SplitN(string(text), "\n", int(want)+1)[1:want])
		}
	}
}

func (s *scanner) mapBlock(m *Member) ([]byte, error) {
	if m.Offset-s.pos > maxSparseMap {
		return nil, errLargeMap
	}
	block, err := s.in.Read(m.Offset, blockSize, window.StreamRead)
	m.Offset += blockSize
	if err == nil && len(block) < blockSize {
		err = errCutMap
	}
	return block, err
}

func decimals(fields []string) (numbers []int64, err error) {
	numbers = make([]int64, len(fields))
	for i, field := range fields {
		numbers[i], err = strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, errBadMap
		}
	}
	return numbers, nil
}
