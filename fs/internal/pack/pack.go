// Package pack turns loose files into a dataset of shards. It works out every
// shard's members from their names and sizes first, so that the bytes depend on
// nothing else, any part of a shard can be made on its own, and a run that was
// stopped can be finished. It writes only to a local directory, and mounts nothing.
package pack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"

	"shardfs/fs/internal/classnames"
	"shardfs/fs/internal/jsontext"
	"shardfs/fs/internal/shardset"
)

// Config says what to pack, and how.
type Config struct {
	// Source is a directory, or "@" and the path of a list of files.
	Source string
	OutDir string

	// Name is how the shards' names start.
	Name string

	// MaxCount bounds a shard's samples, and MaxSize its bytes before compression.
	MaxCount, MaxSize int64

	Shuffle bool
	Seed    uint64

	// Label is "dir" or empty. DropUnlabelled leaves out the samples that it gives no
	// class, which are otherwise an error.
	Label          string
	DropUnlabelled bool

	// ClassNames is the path of a list that gives the classes their numbers. It implies the Label "dir".
	ClassNames string

	// Compress is "zstd", "gzip" or empty.
	Compress string

	// KeyDot is "first" or "last". If it is empty it is first, and names whose dots
	// seem to merge samples are an error.
	KeyDot string

	// Exact keeps every name, hidden file, directory, symlink, permission and mtime. It adds no
	// labels and renames nothing.
	Exact bool

	// Force replaces another dataset in OutDir.
	Force bool

	// Log is required. Progress, if set, is told the bytes packed so far and in all.
	Log      *slog.Logger
	Progress func(done, total int64)
}

// A Report describes a dataset that has been packed.
type Report struct {
	Path    string `json:"path"`
	Shards  int    `json:"shards"`
	Samples int64  `json:"samples"`
	Files   int64  `json:"files"` // labels that were added count too
	Bytes   int64  `json:"bytes"` // of the shards
	Classes int    `json:"classes"`
	Hidden  int    `json:"hidden"`  // files that were left out
	Renamed int    `json:"renamed"` // files
	Kept    int    `json:"kept"`    // shards that an earlier run had written
}

// The files beside the shards that only some datasets have.
const (
	classesName = classnames.FileName
	renamedName = "renamed.json"
)

// CheckName reports whether text can be Config.Name.
func CheckName(text string) error {
	if text == "" || text[0] == '.' || len(text) > 200 || strings.ContainsAny(text, "/%{}*?") || shardset.IsShardName(text) {
		return errors.New("want the start of a file name, such as train for train-000000.tar")
	}
	return nil
}

func (c Config) check() error {
	switch {
	case c.MaxCount < 1 || c.MaxSize < 1:
		return errors.New("a shard's bounds must be at least 1")
	case c.Label != "" && c.Label != "dir":
		return fmt.Errorf("unknown label source %q", c.Label)
	case !slices.Contains([]string{"", "first", "last"}, c.KeyDot):
		return fmt.Errorf("unknown key dot %q", c.KeyDot)
	case c.Exact && (c.Label != "" || c.ClassNames != ""):
		return errors.New("[PackConfig.Exact] adds no files, so it cannot store labels; give [Config.Label] dir to the mount instead")
	case c.Exact && c.KeyDot == "last":
		return errors.New("[PackConfig.Exact] renames no files, as [PackConfig.KeyDot] last would; give [Config.LastDot] to the mount instead")
	case formats[c.Compress] == nil:
		return fmt.Errorf("unknown compression %q", c.Compress)
	}
	return CheckName(c.Name)
}

// Run packs a dataset, or finishes one.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if err := cfg.check(); err != nil {
		return Report{}, err
	}
	src, err := findSource(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	defer src.close()
	set, err := gather(src, cfg)
	if err != nil {
		return Report{}, err
	}
	if cfg.Shuffle {
		samples := set.groups[:set.samples]
		rand.New(rand.NewPCG(cfg.Seed, 0)).Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
	}
	shards, err := split(set, cfg)
	if err != nil {
		return Report{}, err
	}

	out, err := openOutput(cfg.OutDir)
	if err != nil {
		return Report{}, err
	}
	defer out.close()
	w := newWriter(src, cfg)
	sidecars := sidecarsOf(set, shards)
	finished, err := out.prepare(ctx, shards, sidecars, w, cfg)
	if err != nil {
		return Report{}, err
	}
	if !finished {
		err = writeAndIndex(ctx, out, shards, w)
		for i := 0; i < len(sidecars) && err == nil; i++ {
			err = out.writeFile(sidecars[i].name, sidecars[i].data)
		}
		if err == nil {
			err = out.finish()
		}
		if err != nil {
			return Report{}, fmt.Errorf("%w; then run the same command again to finish", err)
		}
	}
	report := Report{
		Path: cfg.OutDir, Samples: int64(set.samples), Classes: len(set.classes), Hidden: src.hidden, Renamed: len(set.renamed),
	}
	for _, s := range shards {
		report.add(s)
	}
	return report, nil
}

func (r *Report) add(s *shard) {
	r.Shards++
	r.Bytes += s.stored
	if s.kept {
		r.Kept++
	}
	for i := range s.groups {
		for m := range s.groups[i].members {
			if m.kind() != directoryKind {
				r.Files++
			}
		}
	}
}

type sidecar struct {
	name string
	data []byte
}

// sidecarsOf returns the JSON files to write beside the shards, with sizes.json last.
func sidecarsOf(set *sampleSet, shards []*shard) (all []sidecar) {
	if set.classes != nil {
		list := jsontext.AppendJoined([]byte("[\n  "), set.classes, ",\n  ", jsontext.AppendString)
		all = append(all, sidecar{classesName, append(list, "\n]\n"...)})
	}
	if set.renamed != nil {
		newName := func(f *file) (string, []byte) { return f.path, jsontext.AppendString(nil, f.name) }
		all = append(all, sidecar{renamedName, jsontext.Object(set.renamed, newName)})
	}
	count := func(s *shard) (string, []byte) { return s.name, fmt.Append(nil, s.samples) }
	return append(all, sidecar{shardset.SizesName, jsontext.Object(shards, count)})
}

// below joins paths without cleaning them, which would send a ".." after a link elsewhere.
func below(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// A tally counts things of one kind for a message, and keeps the first.
type tally struct {
	count int
	first string
}

func (t *tally) add(example string) {
	t.count++
	if t.count == 1 {
		t.first = example
	}
}

// describe returns the count and the first example, with the words for one or for several.
func (t tally) describe(one, many string) string {
	if t.count == 1 {
		return fmt.Sprintf("1 %s (%s)", one, t.first)
	}
	return fmt.Sprintf("%d %s (first: %s)", t.count, many, t.first)
}

func (t tally) warn(log *slog.Logger, one, many, rest string) {
	if t.count > 0 {
		log.Warn(t.describe(one, many) + rest)
	}
}
