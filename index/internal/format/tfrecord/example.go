package tfrecord

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A tf.train.Example is these messages, in which every field has a length:
//
//	Example  { 1: Features }
//	Features { 1: repeated { 1: name, 2: Feature } }
//	Feature  { one of 1: BytesList, 2: FloatList, 3: Int64List }
//
// A list's values are its field 1. Numbers may be packed.
const (
	bytesList protowire.Number = 1 + iota
	floatList
	int64List
)

// valueTypes gives the wire type of one value in each kind of list.
var valueTypes = [...]protowire.Type{
	bytesList: protowire.BytesType, floatList: protowire.Fixed32Type, int64List: protowire.VarintType,
}

// An Example is the features of a record, in the order that they are stored.
type Example struct {
	Files        []File
	jsonFeatures []feature

	// JSONRanges lists the parts of the record that hold the features that are not files.
	// Joined, they are all that parseJSONRanges needs to give the same JSON.
	JSONRanges []Range
}

// A Range is a part of a record's data.
type Range struct{ At, Size int }

// A File is a feature that is one string of bytes.
type File struct {
	Feature string
	At      int // in the record's data
	Data    []byte
}

type feature struct {
	entry Range
	name  string
	kind  protowire.Number // 0 if it has no list
	lists [][]byte         // more than one are joined, as protobuf merges messages
}

// fields calls visit for each field of a message, with the bytes of its value,
// and reports whether all were well-formed and accepted.
func fields(message []byte, visit func(protowire.Number, protowire.Type, []byte) bool) bool {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 || kind == protowire.StartGroupType {
			return false
		}
		size := protowire.ConsumeFieldValue(number, kind, message[n:])
		if size < 0 {
			return false
		}
		value := message[n : n+size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		message = message[n+size:]
		if !visit(number, kind, value) {
			return false
		}
	}
	return true
}

// submessages is like fields, for a message whose fields are numbered up to last, and all have a length.
func submessages(message []byte, last protowire.Number, visit func(protowire.Number, []byte) bool) bool {
	return fields(message, func(number protowire.Number, kind protowire.Type, value []byte) bool {
		return kind == protowire.BytesType && number <= last && visit(number, value)
	})
}

// maxFeatures bounds the files that one record can become.
const maxFeatures = 1 << 16

// parseExample reports false unless data is an Example that has features and nothing else.
func parseExample(data []byte) (Example, bool) {
	var all []feature
	ok := submessages(data, 1, func(_ protowire.Number, features []byte) bool { return parseFeatures(data, features, &all) })
	return newExample(data, all, ok)
}

// parseJSONRanges takes an Example's JSONRanges, joined, and returns it without its files.
func parseJSONRanges(rest []byte) (Example, bool) {
	var all []feature
	ok := parseFeatures(rest, rest, &all)
	return newExample(rest, all, ok)
}

// offset returns where a part of data starts.
func offset(data, part []byte) int { return cap(data) - cap(part) }

func parseFeatures(data, features []byte, all *[]feature) bool {
	at := offset(data, features)
	return submessages(features, 1, func(_ protowire.Number, entry []byte) bool {
		f, ok := parseEntry(entry)
		end := offset(data, entry) + len(entry)
		f.entry = Range{at, end - at}
		at = end
		*all = append(*all, f)
		return ok && len(*all) <= maxFeatures
	})
}

func newExample(data []byte, all []feature, ok bool) (e Example, _ bool) {
	if !ok || len(all) == 0 {
		return Example{}, false
	}
	last := make(map[string]int, len(all)) // the last of a name wins
	for i, f := range all {
		last[f.name] = i
	}
	for i, f := range all {
		var count int
		var only []byte
		valid := f.values(func(value []byte) {
			count++
			only = value
		})
		if !valid {
			return Example{}, false
		}
		switch {
		case last[f.name] != i:
		case f.kind == bytesList && count == 1:
			e.Files = append(e.Files, File{f.name, offset(data, only), only})
		default:
			e.jsonFeatures = append(e.jsonFeatures, f)
			n := len(e.JSONRanges) - 1
			if n >= 0 && e.JSONRanges[n].At+e.JSONRanges[n].Size == f.entry.At {
				e.JSONRanges[n].Size += f.entry.Size
			} else {
				e.JSONRanges = append(e.JSONRanges, f.entry)
			}
		}
	}
	return e, true
}

func parseEntry(entry []byte) (f feature, ok bool) {
	ok = submessages(entry, 2, func(number protowire.Number, value []byte) bool {
		if number == 1 {
			f.name = string(value)
			return utf8.Valid(value)
		}
		return submessages(value, int64List, func(kind protowire.Number, list []byte) bool {
			if kind != f.kind {
				f.kind = kind
				f.lists = nil
			}
			f.lists = append(f.lists, list)
			return true
		})
	})
	return f, ok
}

// values calls visit with the bytes of each value, and reports whether all were well-formed.
func (f feature) values(visit func([]byte)) bool {
	valueType := valueTypes[f.kind]
	return !slices.ContainsFunc(f.lists, func(list []byte) bool {
		return !fields(list, func(number protowire.Number, kind protowire.Type, value []byte) bool {
			switch {
			case number != 1 || kind != valueType && kind != protowire.BytesType:
				return false
			case kind == valueType:
				visit(value)
				return true
			}
			for len(value) > 0 { // the numbers are packed
				n := protowire.ConsumeFieldValue(number, valueType, value)
				if n < 0 {
					return false
				}
				visit(value[:n])
				value = value[n:]
			}
			return true
		})
	})
}
