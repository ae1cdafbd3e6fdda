package pack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"

	"shardfs/fs/internal/osutil"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

var (
	leftOver = regexp.MustCompile(`^\..*` + regexp.QuoteMeta(tempSuffix) + `$|^` + regexp.QuoteMeta(shardset.IndexName) +
		`\.\w{8}\.tmp$`)

	// numbered is how writers of shards name them. A backup has a date or a version.
	numbered = regexp.MustCompile(`(^|[-_.])0\d{2,}(-of-\d+)?(\.[a-zA-Z][a-zA-Z0-9]*)*$`)
)

// A content is the names in the output directory, each kind in order.
type content struct{ all, shards, sidecars []string }

func (c content) has(name string) bool {
	_, found := slices.BinarySearch(c.all, name)
	return found
}

// list reads the output directory. A file counts as a sidecar only if one of the journals has it.
func (o *output) list(ours ...journal) (c content, err error) {
	c.all, err = o.dir.Readdirnames(0)
	if err != nil {
		return c, fmt.Errorf("cannot list %s: %w", o.name, osutil.Cause(err))
	}
	slices.Sort(c.all)
	for _, name := range c.all {
		isOurs := slices.ContainsFunc(ours, func(j journal) bool { return j.InputHashes[quote(name)] != "" })
		if name[0] != '.' && shardset.IsShardName(name) && !osutil.IsDir(o.path(name)) {
			c.shards = append(c.shards, name)
		} else if name == shardset.IndexName || isOurs {
			c.sidecars = append(c.sidecars, name)
		}
	}
	return c, nil
}

// prepare marks the shards that can be kept, and removes the rest of what is there.
// It reports whether there is nothing left to do.
func (o *output) prepare(ctx context.Context, shards []*shard, sidecars []sidecar, w *writer, cfg Config) (finished bool, err error) {
	old := o.readJournal()
	next := newJournal(shards, sidecars, cfg)
	there, err := o.list(old, next)
	if err != nil {
		return false, err
	}
	o.warnOfShardsBelow(there, cfg.Log)
	present := slices.Concat(there.shards, there.sidecars)
	isOthers := func(name string) bool { return name != shardset.IndexName && old.InputHashes[quote(name)] == "" }
	resuming := old.Job == next.Job && !slices.ContainsFunc(present, isOthers)
	switch {
	case resuming:
		for _, s := range shards {
			s.kept = ctx.Err() == nil && old.isIntact(s, o)
			if s.kept {
				next.Sums[quote(s.name)] = old.Sums[quote(s.name)]
			}
		}
		err = ctx.Err()
	case len(present) == 0:
	case cfg.Force:
		present, err = o.filesToReplace(there, old, w.src)
		if err == nil {
			cfg.Log.Info(fmt.Sprintf("replacing %s in %s", someOf(present), o.name))
		}
	default:
		finished, err = o.adopt(ctx, shards, sidecars, there, w)
		if finished {
			return true, nil
		}
		if errors.Is(err, errDiffers) {
			err = cmp.Or(o.checkReplaceable(there.shards, old, w.src),
				fmt.Errorf("%s holds another dataset (%s); give each its own directory, "+
					"or replace that one with [PackConfig.Force]", o.name, someOf(present)))
		}
	}
	if err == nil {
		err = o.remove(slices.DeleteFunc(there.all, func(name string) bool { return !leftOver.MatchString(name) })...)
	}
	if err != nil {
		return false, err
	}
	kept := map[string]bool{}
	for _, s := range shards {
		kept[s.name] = s.kept
	}
	return false, o.begin(next, slices.DeleteFunc(present, func(name string) bool { return kept[name] }))
}

// filesToReplace returns the files of another dataset that Config.Force removes, or why it must not.
func (o *output) filesToReplace(there content, old journal, src *source) ([]string, error) {
	if err := o.checkReplaceable(there.shards, old, src); err != nil {
		return nil, err
	}
	names := slices.Concat(there.shards, there.sidecars)
	for _, name := range []string{classesName, renamedName} {
		if len(there.shards) > 0 && there.has(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, o.checkNotSource(names, src)
}

// adopt keeps shards that are the very ones that would be written, as when a run was stopped
// just as it ended. Their index and sizes.json can be made again, but no other file may differ.
func (o *output) adopt(
	ctx context.Context, shards []*shard, sidecars []sidecar, there content, w *writer,
) (finished bool, err error) {
	finished = !there.has(shardset.UnfinishedName)
	for _, s := range sidecars {
		data, err := os.ReadFile(o.path(s.name))
		same := bytes.Equal(data, s.data)
		if err == nil && !same && s.name != shardset.SizesName {
			return false, errDiffers
		}
		if !same {
			finished = false
		}
	}
	if err := o.compare(ctx, shards, there.shards, w); err != nil {
		return false, err
	}
	for _, s := range shards {
		s.kept = true
	}
	portable, err := index.OpenPortable(o.path(shardset.IndexName))
	if err != nil {
		return false, nil
	}
	defer portable.Close()
	return finished && portable.Check() == nil && slices.Equal(portable.Names(), there.shards), nil
}

// begin removes some files, and writes the new journal. During the removal an interim journal
// claims those files for this job, so that a run that is stopped then can be finished.
func (o *output) begin(j journal, toRemove []string) error {
	if len(toRemove) > 0 {
		interim := journal{j.Job, maps.Clone(j.InputHashes), j.Sums}
		for _, name := range toRemove {
			interim.InputHashes[quote(name)] = "to be removed"
		}
		if err := o.writeJournal(interim); err != nil {
			return err
		}
		if err := o.remove(toRemove...); err != nil {
			return err
		}
	}
	return o.writeJournal(j)
}

func someOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%d files, from %s to %s", len(names), slices.Min(names), slices.Max(names))
}

func (o *output) warnOfShardsBelow(there content, log *slog.Logger) {
	var found tally
	for _, name := range there.all {
		if name[0] == '.' || !osutil.IsDir(o.path(name)) {
			continue
		}
		dir, err := os.Open(o.path(name))
		if err == nil {
			names, _ := dir.Readdirnames(1000)
			if slices.ContainsFunc(names, shardset.IsShardName) { // the first names are enough
				found.add(o.path(name))
			}
			dir.Close()
		}
	}
	found.warn(log, "directory below the new shards holds others",
		"directories below the new shards hold others", "; a mount of "+o.name+" would take them all")
}

// checkReplaceable keeps Config.Force from removing an archive that is no shard of a dataset, or
// that the source may be served from.
func (o *output) checkReplaceable(shards []string, old journal, src *source) error {
	var listed map[string]any
	data, err := os.ReadFile(o.path(shardset.SizesName))
	if err == nil {
		_ = json.Unmarshal(data, &listed) // else it lists none
	}
	for _, name := range shards {
		if listed[name] == nil && old.InputHashes[quote(name)] == "" && !numbered.MatchString(name) {
			return fmt.Errorf("%s would be mounted along with the shards, and is not numbered as one; "+
				"move it, or name another directory", o.path(name))
		}
	}
	path := src.onFUSE()
	if path != "" && len(shards) > 0 {
		return fmt.Errorf("%s is on a FUSE mount, which may be of the very shards that [PackConfig.Force] would remove from %s; "+
			"pack into a new directory", path, o.name)
	}
	return nil
}

func (o *output) checkNotSource(toRemove []string, src *source) error {
	versions := map[uint64]bool{}
	for _, name := range toRemove {
		var st unix.Stat_t
		if unix.Stat(o.path(name), &st) == nil {
			versions[versionOf(&st)] = true
		}
	}
	i := slices.IndexFunc(src.files, func(f file) bool { return versions[f.version] })
	if i >= 0 {
		return fmt.Errorf("%s is in the source, and packing into %s would replace it; name another directory",
			src.show(src.files[i].path), o.name)
	}
	return nil
}

var errDiffers = errors.New("the bytes differ")

func (o *output) compare(ctx context.Context, shards []*shard, names []string, w *writer) error {
	if !slices.EqualFunc(shards, names, func(s *shard, name string) bool { return s.name == name }) {
		return errDiffers
	}
	w.expect(shards)
	for _, s := range shards {
		f, err := os.Open(o.path(s.name))
		if err != nil {
			return errDiffers
		}
		err = w.write(ctx, s, &comparer{with: f})
		more, _ := f.Read(make([]byte, 1))
		if err == nil && more > 0 {
			err = errDiffers
		}
		s.stored, _ = f.Seek(0, io.SeekCurrent) // only the report uses it
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

type comparer struct {
	with io.Reader
	buf  []byte
}

func (c *comparer) Write(p []byte) (int, error) {
	c.buf = slices.Grow(c.buf[:0], len(p))[:len(p)]
	_, err := io.ReadFull(c.with, c.buf)
	if err != nil || !bytes.Equal(c.buf, p) {
		return 0, errDiffers
	}
	return len(p), nil
}
