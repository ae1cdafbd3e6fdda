package tfrecord

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"shardfs/index/internal/window"
)

func field(number protowire.Number, values ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(values...))
}

func entry(name string, kind protowire.Number, values ...string) []byte {
	var list []byte
	for _, value := range values {
		list = append(list, field(1, []byte(value))...)
	}
	return field(1, field(1, []byte(name)), field(2, field(kind, list)))
}

func floats(values ...float64) (packed string) {
	for _, v := range values {
		packed += string(binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(v))))
	}
	return packed
}

func summed(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clone(data), bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15)+0xa282ead8)
}

func record(data []byte) []byte {
	return append(summed(binary.LittleEndian.AppendUint64(nil, uint64(len(data)))), summed(data)...)
}

var example = field(1, entry("a", bytesList, "old"), entry("f", floatList, floats(0.1, 1e20, math.NaN(), math.Inf(-1))),
	entry("b", bytesList, "\xff", "\n\""), entry("a", bytesList, "RIFF\x00\x00\x00\x00WAVE"), entry("n", int64List, "\x01\x80\x01"), field(1))

// Indexes hold the size of this text.
func TestAnExampleIsShownTheSameInEveryRelease(t *testing.T) {
	e, ok := parseExample(example)
	const want = `{"f": [0.1, 1e+20, "NaN", "-Infinity"], "b": [{"base64": "/w=="}, "\u000a\""], "n": [1, 128], "": []}` + "\n"
	if got := string(e.JSON()); !ok || got != want || len(e.Files) != 1 || e.Files[0].Extension() != "wav" {
		t.Errorf("got %s and %+v", got, e.Files)
	}
}

func TestOtherRecordsAreNoExamples(t *testing.T) {
	for name, data := range map[string][]byte{
		"empty": nil, "no features": field(1), "cut": example[:len(example)-1], "a SequenceExample": append(slices.Clone(example), field(2)...),
		"half a float": field(1, entry("f", floatList, "ab")), "a name that is no text": field(1, entry("\xff", bytesList)),
	} {
		if _, ok := parseExample(data); ok {
			t.Error(name)
		}
	}
}

func scanAll(in *window.Window) (records []string, err error) {
	for s := newScanner(in); ; {
		r, err := s.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, string(r.Data))
	}
}

func TestNoCutOrChangedByteGoesUnnoticed(t *testing.T) {
	first := record([]byte("first"))
	file := append(slices.Clone(first), record(example)...)
	for i := 1; i < len(file); i++ {
		changed := slices.Clone(file)
		changed[i] ^= 8
		_, changeErr := scanAll(window.OnFile(bytes.NewReader(changed), int64(len(changed))))
		if _, cutErr := scanAll(window.OnStream(bytes.NewReader(file[:i]))); changeErr == nil || cutErr == nil && i != len(first) {
			t.Fatalf("byte %d: %v, %v", i, changeErr, cutErr)
		}
	}
	huge := summed(binary.LittleEndian.AppendUint64(nil, maxRecord+1))
	if _, err := scanAll(window.OnStream(bytes.NewReader(huge))); !strings.Contains(fmt.Sprint(err), "limit of 1 GiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzScan(f *testing.F) {
	f.Add(append(record(example), record(nil)...))
	f.Fuzz(func(t *testing.T, file []byte) {
		records, err := scanAll(window.OnStream(bytes.NewReader(file)))
		var again []byte
		for _, data := range records {
			again = append(again, record([]byte(data))...)
		}
		if !bytes.HasPrefix(file, again) || (err == nil) != (len(again) == len(file)) {
			t.Fatalf("%q and %v", records, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Fuzz(func(t *testing.T, data []byte) {
		e, ok := parseExample(data)
		text := e.JSON()
		if ok == (text == nil && e.Files == nil) || text != nil && !json.Valid(text) {
			t.Fatalf("%v, %s and %+v", ok, text, e.Files)
		}
		var rest []byte
		for _, s := range e.JSONRanges {
			rest = append(rest, data[s.At:][:s.Size]...)
		}
		if again, _ := parseJSONRanges(rest); !bytes.Equal(again.JSON(), text) {
			t.Fatalf("the rest gives %s, and the whole %s", again.JSON(), text)
		}
		for _, file := range e.Files {
			if !bytes.HasPrefix(data[file.At:], file.Data) {
				t.Fatalf("%+v is not where it says", file)
			}
		}
	})
}
