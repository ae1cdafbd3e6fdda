package textfile

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestTextReadsTheSameHoweverItWasSaved(t *testing.T) {
	const want = "a.tar\n\n猫🐈.tar\n"
	for _, lineEnd := range []string{"\n", "\r\n", "\r", "\r\r\n"} {
		text := strings.ReplaceAll(want, "\n", lineEnd)
		for name, data := range map[string]string{
			"UTF-8":                text,
			"UTF-8 with a mark":    "\ufeff" + text,
			"two files joined":     "\ufeff" + strings.Replace(text, "猫", "\ufeff猫", 1),
			"ended by Ctrl-Z":      text + "\x1a",
			"UTF-16LE":             inUTF16(binary.LittleEndian, text),
			"UTF-16BE":             inUTF16(binary.BigEndian, text),
			"UTF-16LE with a mark": inUTF16(binary.LittleEndian, "\ufeff"+text),
			"UTF-16BE with a mark": inUTF16(binary.BigEndian, "\ufeff"+text),
		} {
			if got, err := Decode([]byte(data)); got != want || err != nil {
				t.Errorf("%s with %q: got %q, %v", name, lineEnd, got, err)
			}
		}
	}
}

func TestOtherBytesStayAsTheyAre(t *testing.T) {
	for _, text := range []string{"", "a", "caf\xe9.tar\n", " a\t\n"} {
		if got, err := Decode([]byte(text)); got != text || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestWhatIsNotTextIsRefused(t *testing.T) {
	for name, data := range map[string]string{
		"a spreadsheet":     "PK\x03\x04\x14\x00\x00\x00",
		"find -print0":      "a.tar\x00b.tar\x00",
		"UTF-32":            "\xff\xfe\x00\x00a\x00\x00\x00",
		"UTF-16, cut short": "\xff\xfea\x00b",
	} {
		if got, err := Decode([]byte(data)); err == nil {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\ufeff猫🐈\x1a", "\xff\xfea\x00", "\x00a\xd8\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		text, err := Decode([]byte(data))
		if strings.ContainsAny(text, "\r\x00") {
			t.Fatalf("got %q", text)
		}
		if !utf8.ValidString(data) || strings.Contains(data, "\x00") {
			return
		}
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			if wide, wideErr := Decode([]byte(inUTF16(order, "\ufeff"+data))); wide != text || err != nil || wideErr != nil {
				t.Fatalf("got %q, %v from UTF-8 and %q, %v from UTF-16 in %v", text, err, wide, wideErr, order)
			}
		}
	})
}

// lines is text without end, and counts what has been read of it.
type lines struct{ read int64 }

func (l *lines) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = '\n'
	}
	l.read += int64(len(p))
	return len(p), nil
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	var endless lines
	if _, err := ReadFrom(&endless, maxSize+1); !errors.Is(err, errTooLarge) || endless.read > headSize {
		t.Errorf("got %v after %d bytes", err, endless.read)
	}
}

func TestAStreamOfAnyLengthIsReadWhole(t *testing.T) {
	for _, size := range []int64{0, headSize, maxUnmeasured, maxUnmeasured + 1} {
		text, err := ReadFrom(io.MultiReader(io.LimitReader(&lines{}, size), strings.NewReader("end")), 0)
		if err != nil || int64(len(text)) != size+3 || !strings.HasSuffix(text, "end") {
			t.Errorf("%d bytes: got %d and %v", size, len(text), err)
		}
	}
}
