// Package textfile decodes small files that people type, or save from an editor
// or a spreadsheet.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const maxSize = 1 << 30

// Read returns a file's text, with every line ended by "\n" alone. An error does
// not name the file, since the caller's message says what it is for as well.
func Read(path string) (text string, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		text, err = ReadFrom(f)
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return text, err
}

// IsDescriptor reports whether an absolute path names one of the process's
// descriptors, as /dev/stdin and a shell's <(...) do.
func IsDescriptor(path string) bool {
	dir := filepath.Dir(path)
	return dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd"
}

// ReadFrom is Read for a file that is open.
func ReadFrom(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxSize {
		return "", fmt.Errorf("it exceeds the limit of %d bytes", maxSize)
	}
	return Decode(data)
}

// Decode converts UTF-16 to UTF-8, drops byte order marks and unifies line ends.
// Other bytes stay as they are, since file names need not be UTF-8.
func Decode(data []byte) (string, error) {
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil {
			return "", err
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file; save it as plain text")
	}
	// Marks are dropped everywhere, because files get concatenated. Old DOS
	// tools end a file with Ctrl-Z.
	text := strings.NewReplacer("\ufeff", "", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.TrimSuffix(text, "\x1a"), nil
}

func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 || len(data)%2 != 0 {
		return unicode.LittleEndian, false
	}
	switch a, b := data[0], data[1]; {
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		return unicode.LittleEndian, true
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
