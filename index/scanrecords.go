package index

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"shardfs/index/internal/tfrecord"
)

// maxRest bounds the features that are shown as JSON, which is made in memory.
const maxRest = 64 << 20

var featureEscaper = strings.NewReplacer("/", "_", "\x00", "_")

// records makes a sample of each record. The scan has to read every byte, so it
// always keeps checksums.
func (s *scan) records(records *tfrecord.Scanner) error {
	_, stem := splitPath(s.shard.Stem)
	prefix := s.shard.Stem[:len(s.shard.Stem)-len(stem)] + strings.ReplaceAll(stem, ".", "_")
	for ; ; s.info.streamed++ {
		r, err := records.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.takeRecord(fmt.Sprintf("%s-%08d.", prefix, s.info.streamed), r)
		}
		if err != nil {
			return err
		}
	}
}

func (s *scan) takeRecord(key string, r tfrecord.Record) error {
	footer := spanOf(r.Offset+int64(len(r.Data)), r.Footer)
	add := func(extension string, at int, data []byte, c content) error {
		c.offset, c.stored = r.Offset+int64(at), int64(len(data))
		if !c.rendered {
			c.size = c.stored
		}
		_ = s.sumChunks(&c, c.offset, func(off int64, n int) ([]byte, error) { return r.Data[off-r.Offset:][:n], nil })
		return s.draft.add(entry{path: key + extension, inSample: true, content: c, witness: &footer})
	}
	example, ok := tfrecord.Parse(r.Data)
	if !ok {
		return add("bin", 0, r.Data, content{})
	}
	for _, f := range example.Files {
		name, extension := featureEscaper.Replace(f.Feature), "."+f.Extension()
		n := uint64(1)
		for s.draft.entryAt(key+name+numberMark(n)+extension) != noEntry { // a/b beside a_b
			n++
		}
		var c content
		if s.info.field != "" && f.Feature == s.info.field {
			c.label = s.draft.labels.add(string(f.Data[:min(len(f.Data), 2*maxLabel)])).ofField()
		}
		if err := add(name+numberMark(n)+extension, f.At, f.Data, c); err != nil {
			return err
		}
	}
	if example.Rest == nil {
		return nil
	}
	runs, size := make([]run, len(example.Rest)), int64(0)
	for i, stretch := range example.Rest {
		runs[i] = run{size, int64(stretch.Size), int64(stretch.At)}
		size += runs[i].size
	}
	if size > maxRest {
		return fmt.Errorf("the features for %q exceed the limit of 64 MiB; store such data as one string of bytes", key+"json")
	}
	json := example.JSON()
	label, _ := s.labelOf("json", int64(len(json)), func() ([]byte, error) { return json, nil })
	return add("json", 0, r.Data, content{size: int64(len(json)), runs: s.draft.addRuns(runs), rendered: true, label: label})
}
