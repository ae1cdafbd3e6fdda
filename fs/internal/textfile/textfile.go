// Package textfile decodes small files that people type, or save from an editor
// or a spreadsheet.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const (
	maxSize = 1 << 30

	// maxUnmeasured is how much of a pipe is held in memory before its end has been seen.
	maxUnmeasured = 16 << 20

	// headSize is how much of a file shows that it is not text.
	headSize = 64 << 10
)

var errTooLarge = fmt.Errorf("it exceeds the limit of %d bytes", maxSize)

// Read returns a file's text, with every line ended by "\n" alone. An error does
// not name the file, since the caller's message says what it is for as well.
func Read(path string) (text string, err error) {
	text, err = readFile(path)
	pathErr, ok := errors.AsType[*os.PathError](err)
	if ok && pathErr.Path == path {
		err = pathErr.Err
	}
	return text, err
}

func readFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	return ReadFrom(f, info.Size())
}

// IsDescriptor reports whether an absolute path names one of the process's
// descriptors, as /dev/stdin and a shell's <(...) do.
func IsDescriptor(path string) bool {
	dir := filepath.Dir(path)
	return dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd"
}

// ReadFrom is Read for a file that is open. size is 0 if it is not known. A file that
// is not text or is past the limit is refused before it has taken much memory.
func ReadFrom(r io.Reader, size int64) (string, error) {
	in := bufio.NewReaderSize(r, headSize)
	head, err := in.Peek(headSize)
	if errors.Is(err, io.EOF) {
		return Decode(head)
	}
	if err == nil {
		_, err = Decode(head)
	}
	if err != nil {
		return "", err
	}
	if size > maxSize {
		return "", errTooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	held := max(size+1, maxUnmeasured)
	n, err := data.ReadFrom(io.LimitReader(in, held))
	if err == nil && n == held {
		err = appendRest(data, in)
	}
	if err != nil {
		return "", err
	}
	return Decode(data.Bytes())
}

// appendRest measures the rest of a stream in a temporary file before it takes it in.
func appendRest(data *bytes.Buffer, r io.Reader) error {
	spool, err := os.CreateTemp("", "shardfs")
	if err != nil {
		return fmt.Errorf("it is too long to read from a pipe without a temporary file: %w", err)
	}
	defer spool.Close()
	_ = os.Remove(spool.Name()) // it is ours
	room := int64(maxSize - data.Len())
	n, err := io.Copy(spool, io.LimitReader(r, room+1))
	if err != nil {
		return err
	}
	if n > room {
		return errTooLarge
	}
	data.Grow(int(n) + bytes.MinRead)
	_, err = data.ReadFrom(io.NewSectionReader(spool, 0, n))
	return err
}

// Decode converts UTF-16 to UTF-8, drops byte order marks and unifies line ends.
// Other bytes stay as they are, since file names need not be UTF-8.
func Decode(data []byte) (string, error) {
	order, ok := utf16Order(data)
	if ok {
		var err error
		data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil {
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
	a, b := data[0], data[1]
	switch {
	case a == 0xff && b == 0xfe, a != 0 && b == 0:
		return unicode.LittleEndian, true
	case a == 0xfe && b == 0xff, a == 0 && b != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
