package tfrecord

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// JSON returns the features that are not files, each as a list, or nil if there
// are none. An index stores its size, so what it writes must never change.
func (e Example) JSON() (out []byte) {
	separator := "{"
	for _, f := range e.jsonFeatures {
		out = append(out, separator...)
		out = appendString(out, []byte(f.name))
		out = append(out, ": ["...)
		separator = ", "
		start := len(out)
		f.values(func(value []byte) {
			if len(out) > start {
				out = append(out, ", "...)
			}
			out = f.appendValue(out, value)
		})
		out = append(out, ']')
	}
	if out == nil {
		return nil
	}
	return append(out, "}\n"...)
}

func (f feature) appendValue(out, value []byte) []byte {
	switch {
	case f.kind == int64List:
		n, _ := binary.Uvarint(value)
		return strconv.AppendInt(out, int64(n), 10)
	case f.kind == floatList:
		return appendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(value))))
	case isText(value):
		return appendString(out, value)
	}
	out = append(out, `{"base64": "`...)
	out = base64.StdEncoding.AppendEncode(out, value)
	return append(out, `"}`...)
}

// appendFloat writes NaN and the infinities as strings, as protobuf's own JSON does.
func appendFloat(out []byte, v float64) []byte {
	switch {
	case math.IsNaN(v):
		return append(out, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(out, `"-Infinity"`...)
	}
	start := len(out)
	out = strconv.AppendFloat(out, v, 'g', -1, 32)
	if !bytes.ContainsAny(out[start:], ".e") {
		out = append(out, ".0"...)
	}
	return out
}

func appendString(out, text []byte) []byte {
	out = append(out, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// signatures tell a file's extension. A ? stands for any byte.
var signatures = []struct{ prefix, extension string }{
	{"\xff\xd8\xff", "jpg"}, {"\x89PNG\r\n\x1a\n", "png"}, {"GIF87a", "gif"}, {"GIF89a", "gif"}, {"RIFF????WEBP", "webp"},
	{"BM????\x00\x00\x00\x00", "bmp"}, {"II*\x00", "tif"}, {"MM\x00*", "tif"}, {"????ftypavif", "avif"}, {"????ftyp", "mp4"},
	{"RIFF????WAVE", "wav"}, {"fLaC\x00", "flac"}, {"OggS\x00", "ogg"}, {"ID3?\x00", "mp3"}, {"\x93NUMPY", "npy"}, {"%PDF-", "pdf"},
}

// Extension names the kind of a file by its content.
func (f File) Extension() string {
	for _, s := range signatures {
		matches := len(f.Data) >= len(s.prefix)
		for i := 0; matches && i < len(s.prefix); i++ {
			matches = s.prefix[i] == '?' || s.prefix[i] == f.Data[i]
		}
		if matches {
			return s.extension
		}
	}
	if isText(f.Data) {
		return "txt"
	}
	return "bin"
}

func isText(data []byte) bool {
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	return utf8.Valid(data) && !bytes.ContainsFunc(data, isControl)
}
