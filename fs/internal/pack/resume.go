package pack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/shardset"
)

// A journal marks a directory as unfinished. It has every shard's recipe, and any
// shard of its that has its name was made from that recipe.
type journal struct {
	Job     string            `json:"job"` // the source, and how the shards' names start
	Recipes map[string]string `json:"recipes"`
}

// Names are quoted so that they outlast JSON.
func quote(name string) string { return fmt.Sprintf("%+q", name) }

func newJournal(shards []*shard, cfg Config) journal {
	source, _ := filepath.Abs(strings.TrimPrefix(cfg.Source, "@")) // it has been opened
	j := journal{Job: quote(source) + " as " + quote(cfg.Name), Recipes: map[string]string{}}
	for _, s := range shards {
		j.Recipes[quote(s.name)] = s.recipe
	}
	return j
}

func (o *output) readJournal() (j journal) {
	if data, err := os.ReadFile(o.path(shardset.UnfinishedName)); err == nil && json.Unmarshal(data, &j) != nil {
		return journal{} // its shards then count as another dataset's
	}
	return j
}

var (
	sidecars = []string{shardset.SizesName, shardset.IndexName, classesName, renamedName}
	leftOver = regexp.MustCompile(`^\..*` + regexp.QuoteMeta(tempSuffix) + `$|^` + regexp.QuoteMeta(shardset.IndexName) + `\.\w{8}\.tmp$`)
	numbered = regexp.MustCompile(`\d(\.[a-zA-Z][a-zA-Z0-9]*)*$`)
)

// prepare marks the shards that can be kept, and removes the rest of what is there.
// It reports whether there is nothing left to do.
func (o *output) prepare(ctx context.Context, shards []*shard, w *writer, cfg Config) (finished bool, err error) {
	all, err := o.dir.Readdirnames(0)
	if err != nil {
		return false, fmt.Errorf("cannot list %s: %w", o.name, cause(err))
	}
	slices.Sort(all)
	has := func(name string) bool { _, found := slices.BinarySearch(all, name); return found }
	present := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return !slices.Contains(sidecars, name) && (name[0] == '.' || !shardset.IsShardName(name) || isDir(o.path(name)))
	})
	if err := o.checkReplaceable(present, w.src); err != nil {
		return false, err
	}
	old, next := o.readJournal(), newJournal(shards, cfg)
	isOthers := func(name string) bool { return !slices.Contains(sidecars, name) && old.Recipes[quote(name)] == "" }
	resuming, same := old.Job == next.Job && !slices.ContainsFunc(present, isOthers), false
	if !resuming && !cfg.Force && len(present) > 0 {
		if same, err = o.holds(ctx, shards, present, w); err != nil {
			return false, err
		} else if !same {
			return false, fmt.Errorf("%s holds another dataset (%s); give each its own directory, or replace that one with --force", o.name, someOf(present))
		}
	}
	kept := map[string]bool{}
	for _, s := range shards {
		s.kept = same || resuming && has(s.name) && old.Recipes[quote(s.name)] == s.recipe
		kept[s.name] = s.kept
	}
	if same && has(shardset.SizesName) && has(shardset.IndexName) && !has(shardset.UnfinishedName) {
		return true, nil
	}
	if err := o.remove(slices.DeleteFunc(all, func(name string) bool { return !leftOver.MatchString(name) })...); err != nil {
		return false, err
	}
	return false, o.begin(next, slices.DeleteFunc(present, func(name string) bool { return kept[name] }))
}

// begin removes some files under a journal that vouches for none of them.
func (o *output) begin(j journal, doomed []string) error {
	if len(doomed) > 0 {
		interim := journal{j.Job, maps.Clone(j.Recipes)}
		for _, name := range doomed {
			interim.Recipes[quote(name)] = "to be removed"
		}
		if err := o.writeJournal(interim); err != nil {
			return err
		}
		if err := o.remove(doomed...); err != nil {
			return err
		}
	}
	return o.writeJournal(j)
}

func someOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%d files, from %s to %s", len(names), names[0], names[len(names)-1])
}

func (o *output) writeJournal(j journal) error {
	data, err := json.Marshal(j)
	if err == nil {
		err = o.writeFile(shardset.UnfinishedName, data)
	}
	if err != nil {
		return err
	}
	return o.sync()
}

// checkReplaceable keeps --force from removing what is no packed dataset, or is the source.
func (o *output) checkReplaceable(present []string, src *source) error {
	stamps := map[uint64]bool{}
	for _, name := range present {
		if !slices.Contains(sidecars, name) && !numbered.MatchString(name) {
			return fmt.Errorf("%s would be mounted along with the shards, and is not numbered as one; move it, or name another directory", o.path(name))
		}
		if st := new(unix.Stat_t); unix.Lstat(o.path(name), st) == nil {
			stamps[stampOf(st)] = true
		}
	}
	if i := slices.IndexFunc(src.files, func(f file) bool { return stamps[f.stamp] }); i >= 0 {
		return fmt.Errorf("%s is in the source, and packing into %s would replace it; name another directory", src.show(src.files[i].path), o.name)
	}
	return nil
}

var errDiffers = errors.New("the bytes differ")

// holds reports whether the shards that are present are the very ones that would be
// written, as when a run was stopped just as it ended.
func (o *output) holds(ctx context.Context, shards []*shard, present []string, w *writer) (bool, error) {
	names := slices.DeleteFunc(slices.Clone(present), func(name string) bool { return slices.Contains(sidecars, name) })
	if !slices.EqualFunc(shards, names, func(s *shard, name string) bool { return s.name == name }) {
		return false, nil
	}
	w.expect(shards)
	for _, s := range shards {
		f, err := os.Open(o.path(s.name))
		if err != nil {
			return false, nil
		}
		err = w.write(ctx, s, &comparer{with: f})
		more, _ := f.Read(make([]byte, 1))
		s.stored, _ = f.Seek(0, io.SeekCurrent) // only the report has it
		if f.Close(); errors.Is(err, errDiffers) || err == nil && more > 0 {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

type comparer struct {
	with io.Reader
	buf  []byte
}

func (c *comparer) Write(p []byte) (int, error) {
	c.buf = slices.Grow(c.buf[:0], len(p))[:len(p)]
	if _, err := io.ReadFull(c.with, c.buf); err != nil || !bytes.Equal(c.buf, p) {
		return 0, errDiffers
	}
	return len(p), nil
}
