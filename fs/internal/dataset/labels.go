package dataset

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/labelmap"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// readLabels checks the source of labels. It reads a label map, but leaves parsing it to the
// index, which may have that map's classes cached.
func readLabels(cfg Config) (index.Labels, error) {
	l := index.Labels{Source: cfg.Label, Main: cfg.Main}
	if cfg.Label == "" {
		return l, nil
	}
	if err := index.CheckLabelSource(cfg.Label); err != nil {
		return l, fmt.Errorf("[Config.Label] %s: %w", cfg.Label, err)
	}
	file, isMap := strings.CutPrefix(cfg.Label, "map:")
	if !isMap {
		return l, nil
	}
	if shardset.IsURL(file) {
		return l, errors.New("a label map must be a file; download it first")
	}
	text, err := textfile.Read(file)
	if err != nil {
		return l, fmt.Errorf("label map %s: %w", file, err)
	}
	l.MapVersion = xxh3.HashString(text)
	l.Map = func() (map[string]string, error) {
		rows, err := labelmap.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("label map %s: %w", file, err)
		}
		return rows, nil
	}
	return l, nil
}

// lazyLabels is readLabels after a restart, when a label map may be gone. It is read only to
// repair the index, which then checks that it still gives the same classes.
func lazyLabels(cfg Config, mapVersion uint64) index.Labels {
	readMap := func() (map[string]string, error) {
		l, err := readLabels(cfg)
		if err != nil {
			return nil, err
		}
		return l.Map()
	}
	return index.Labels{Source: cfg.Label, Main: cfg.Main, MapVersion: mapVersion, Map: readMap}
}

// AbsoluteLabel returns a Config.Label that means the same in any working directory.
func AbsoluteLabel(label string) string {
	file, isMap := strings.CutPrefix(label, "map:")
	if !isMap {
		return label
	}
	path, err := filepath.Abs(file)
	if err != nil {
		return label
	}
	return "map:" + path
}

// LabelsNeedAllShards is index.Labels.NeedsAllShards.
func (s *Source) LabelsNeedAllShards() bool { return s.labels.NeedsAllShards() }
