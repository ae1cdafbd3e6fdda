package tar

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"shardfs/index/internal/names"
)

// overrides holds what extension headers say in place of a member's own fields.
type overrides struct {
	name, target        string
	size, modTime       int64
	hasSize, hasModTime bool
	staysLink           bool
	sparse              paxSparse
}

// parsePAX applies records of the form "<length> <key>=<value>\n", where the
// length counts the whole record.
func (o *overrides) parsePAX(data []byte) error {
	var listed strings.Builder
	for len(data) > 0 {
		digits, _, _ := bytes.Cut(data, []byte(" "))
		n, err := strconv.Atoi(string(digits))
		if err != nil || n < len(digits)+2 || n > len(data) || data[n-1] != '\n' {
			return errors.New("a PAX record has a wrong length")
		}
		key, value, ok := bytes.Cut(data[len(digits)+1:n-1], []byte("="))
		field, sparse := bytes.CutPrefix(key, []byte("GNU.sparse."))
		if sparse {
			o.sparse.set(string(field), string(value), &listed)
			ok = ok && bytes.IndexByte(value, 0) < 0
		}
		if !ok || !o.set(key, value) {
			return fmt.Errorf("the PAX record %.40q is invalid", string(key))
		}
		data = data[n:]
	}
	return nil
}

func (o *overrides) set(key, value []byte) (ok bool) {
	// An empty value takes back an earlier one, and leaves the header's own in force.
	empty := len(value) == 0
	switch string(key) {
	case "path":
		o.name = string(value)
		return bytes.IndexByte(value, 0) < 0
	case "linkpath":
		o.target = string(value)
		return bytes.IndexByte(value, 0) < 0
	case "size":
		size, err := strconv.ParseInt(string(value), 10, 64)
		o.size = size
		o.hasSize = !empty
		return empty || err == nil && size >= 0
	case "comment":
		o.staysLink = string(value) == names.StaysLink
	case "mtime":
		o.modTime, o.hasModTime = parseTime(value)
		return empty || o.hasModTime
	}
	return true
}

// parseTime reads decimal seconds with an optional fraction.
func parseTime(value []byte) (int64, bool) {
	whole, digits, _ := bytes.Cut(value, []byte("."))
	seconds, err := strconv.ParseInt(string(whole), 10, 64)
	if err != nil {
		return 0, false
	}
	fraction := int64(0)
	unit := int64(1e8)
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		fraction += int64(c-'0') * unit
		unit /= 10
	}
	if whole[0] == '-' {
		fraction = -fraction
	}
	return nanoseconds(seconds, fraction), true
}
