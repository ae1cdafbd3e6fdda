// Package tfrecord owns the TFRecord format and the tf.train.Example inside its records. It makes
// a sample of each record: a file for each feature that is one string of bytes, and a .json for
// the other features. It does not decode what is in those files.
package tfrecord

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"shardfs/index/internal/format"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/window"
)

// Format is the format.Format of TFRecord files.
type Format struct{}

// Traits implements format.Format.
func (Format) Traits() format.Traits {
	return format.Traits{Records: true, NamedByStem: true, PrefixedExtensions: true}
}

// Sniff looks for a record's size with a valid checksum.
func (Format) Sniff(head []byte) bool { return isHeader(head) }

// fileName matches the names that TFRecord files go by, and none of a tar.
var fileName = regexp.MustCompile(`(?i)(tfrec[^/.]*|\.records?|-of-\d+|\.records?-\d+)(\.(gz|zst|zz|zlib))?$`)

// AcceptsEmpty implements format.Format.
func (Format) AcceptsEmpty(name string) bool { return fileName.MatchString(name) }

// Generate returns a record's .json.
func (Format) Generate(input []byte) []byte {
	example, _ := parseJSONRanges(input)
	return example.JSON()
}

// NewChecker implements format.Format.
func (Format) NewChecker(content *window.Window) format.Checker { return newScanner(content) }

func (s *scanner) CheckNext() error {
	_, err := s.Next()
	return err
}

// Scan implements format.Format.
func (Format) Scan(content *window.Window, list *memberlist.List, opts format.Options) (format.Result, error) {
	_, base := names.Split(opts.Stem)
	prefix := strings.TrimSuffix(opts.Stem, base) + strings.ReplaceAll(base, ".", "_")
	s := newScanner(content)
	for count := uint64(0); ; count++ {
		record, err := s.Next()
		if errors.Is(err, io.EOF) {
			return format.Result{StreamedSamples: count, WidsSamples: -1}, nil
		}
		if err == nil {
			err = addRecord(list, fmt.Sprintf("%s-%08d.", prefix, count), record)
		}
		if err != nil {
			return format.Result{}, err
		}
	}
}

var featureEscaper = strings.NewReplacer("/", "_", "\x00", "_")

// addRecord adds the members of one record. Their paths start with prefix, which is the key and a dot.
func addRecord(list *memberlist.List, prefix string, r Record) error {
	footer := section.ChecksumOf(r.Offset+int64(len(r.Data)), r.Footer)
	read := func(off int64, n int) ([]byte, error) { return r.Data[off-r.Offset:][:n], nil }
	add := func(path string, stored Range, c section.Content) error {
		c.Offset = r.Offset + int64(stored.At)
		c.StoredSize = int64(stored.Size)
		if !c.Generated {
			c.Size = c.StoredSize
		}
		_ = list.ComputeChecksums(&c, c.Offset, read) // read cannot fail
		return list.Add(memberlist.Entry{Member: section.Member{Path: path, Content: c, HeaderChecksum: &footer}, InSample: true})
	}
	wholeRecord := Range{0, len(r.Data)}
	example, ok := parseExample(r.Data)
	if !ok {
		return add(prefix+"bin", wholeRecord, section.Content{})
	}
	taken := map[string]bool{}
	for _, f := range example.Files {
		name := featureEscaper.Replace(f.Feature)
		extension := f.Extension()
		path := prefix + name + "." + extension
		for n := uint64(2); taken[path]; n++ { // the features a/b and a_b get one name
			path = prefix + name + names.NumberMark(n) + "." + extension
		}
		taken[path] = true
		label := list.Labels.FromField(f.Feature, f.Data)
		if err := add(path, Range{f.At, len(f.Data)}, section.Content{Label: label}); err != nil {
			return err
		}
	}
	if example.JSONRanges == nil {
		return nil
	}
	runs := make([]section.Run, len(example.JSONRanges))
	var size int64
	for i, part := range example.JSONRanges {
		runs[i] = section.Run{Offset: size, Size: int64(part.Size), StoredOffset: int64(part.At)}
		size += runs[i].Size
	}
	if size > section.MaxGeneratedInput {
		return fmt.Errorf("the features for %q exceed the limit of 64 MiB; store such data as one string of bytes", prefix+"json")
	}
	json := example.JSON()
	content := section.Content{Size: int64(len(json)), Runs: list.AddRuns(runs), Generated: true}
	content.Label, _ = list.Labels.FromMember("json", content.Size, func() ([]byte, error) { return json, nil })
	return add(prefix+"json", wholeRecord, content)
}
