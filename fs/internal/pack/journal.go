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

	"shardfs/fs/internal/shardset"
)

// A journal marks a directory as unfinished. It is one JSON object, and then another
// for each shard that has been written, which adds to its Sums.
type journal struct {
	Job string `json:"job,omitempty"` // the source, and how the shards' names start

	// Recipes has every file that is this job's. A shard was made from its recipe if
	// it has its sum.
	Recipes map[string]string `json:"recipes,omitempty"`
	Sums    map[string]uint32 `json:"sums,omitempty"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Names are quoted so that they outlast JSON.
func quote(name string) string { return fmt.Sprintf("%+q", name) }

func newJournal(shards []*shard, sidecars []sidecar, cfg Config) journal {
	source, _ := filepath.Abs(strings.TrimPrefix(cfg.Source, "@")) // it has been opened
	j := journal{quote(source) + " as " + quote(cfg.Name), map[string]string{}, map[string]uint32{}}
	for _, s := range shards {
		j.Recipes[quote(s.name)] = s.recipe
	}
	for _, s := range sidecars {
		j.Recipes[quote(s.name)] = "sidecar"
	}
	return j
}

// readJournal goes as far as it can. What it does not vouch for is written again, or
// counts as another dataset's.
func (o *output) readJournal() (j journal) {
	if f, err := os.Open(o.path(shardset.UnfinishedName)); err == nil {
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

func (o *output) record(d *draft) error {
	f, err := os.OpenFile(o.path(shardset.UnfinishedName), os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		err = json.NewEncoder(f).Encode(journal{Sums: map[string]uint32{quote(d.name): d.sum}})
		err = errors.Join(cause(err), f.Close())
	}
	if err != nil {
		return o.unwritable(shardset.UnfinishedName, err)
	}
	return nil
}

// vouchesFor reads a shard, since its index will take it as it is.
func (j journal) vouchesFor(s *shard, o *output) bool {
	want, written := j.Sums[quote(s.name)]
	if !written || j.Recipes[quote(s.name)] != s.recipe {
		return false
	}
	f, err := os.Open(o.path(s.name))
	if err != nil {
		return false
	}
	defer f.Close()
	sum := crc32.New(castagnoli)
	_, err = io.CopyBuffer(sum, io.LimitReader(f, whole), make([]byte, pieceSize))
	return err == nil && sum.Sum32() == want
}
