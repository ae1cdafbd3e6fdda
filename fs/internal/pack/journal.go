package pack

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"shardfs/fs/internal/osutil"

	"shardfs/fs/internal/shardset"
)

// A journal marks a directory as unfinished. It is one JSON object, and then another
// for each shard that has been written, which adds to its Sums.
type journal struct {
	Job string `json:"job,omitempty"` // the source, and how the shards' names start

	// InputHashes has every file that is this job's. A shard was made from the inputs of that
	// hash if its content has the CRC-32C in Sums.
	InputHashes map[string]string `json:"recipes,omitempty"`
	Sums        map[string]uint32 `json:"sums,omitempty"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// quote makes a name safe for JSON, which would alter one that is not UTF-8.
func quote(name string) string { return fmt.Sprintf("%+q", name) }

func newJournal(shards []*shard, sidecars []sidecar, cfg Config) journal {
	source, _ := filepath.Abs(strings.TrimPrefix(cfg.Source, "@")) // it has been opened
	j := journal{quote(source) + " as " + quote(cfg.Name), map[string]string{}, map[string]uint32{}}
	for _, s := range shards {
		j.InputHashes[quote(s.name)] = s.inputHash
	}
	for _, s := range sidecars {
		j.InputHashes[quote(s.name)] = "sidecar"
	}
	return j
}

// readJournal reads up to the first error. A file that it then lacks is written again, or
// counts as another dataset's.
func (o *output) readJournal() (j journal) {
	f, err := os.Open(o.path(shardset.UnfinishedName))
	if err == nil {
		defer f.Close()
		for objects := json.NewDecoder(f); err == nil; {
			err = objects.Decode(&j)
		}
	}
	return j
}

func (o *output) writeJournal(j journal) error {
	data, err := json.Marshal(j)
	if err == nil {
		err = o.writeFile(shardset.UnfinishedName, append(data, '\n'))
	}
	if err != nil {
		return err
	}
	return o.sync()
}

func (o *output) record(d *tempFile) error {
	f, err := os.OpenFile(o.path(shardset.UnfinishedName), os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		err = json.NewEncoder(f).Encode(journal{Sums: map[string]uint32{quote(d.name): d.sum}})
		err = errors.Join(osutil.Cause(err), f.Close())
	}
	if err != nil {
		return o.unwritable(shardset.UnfinishedName, err)
	}
	return nil
}

// isIntact reports whether an earlier run has written a shard as this one would. It reads
// all of the shard, since the index will trust what is there.
func (j journal) isIntact(s *shard, o *output) bool {
	want, written := j.Sums[quote(s.name)]
	if !written || j.InputHashes[quote(s.name)] != s.inputHash {
		return false
	}
	f, err := os.Open(o.path(s.name))
	if err != nil {
		return false
	}
	defer f.Close()
	sum := crc32.New(castagnoli)
	_, err = io.CopyBuffer(sum, io.LimitReader(f, complete), make([]byte, pieceSize))
	return err == nil && sum.Sum32() == want
}
