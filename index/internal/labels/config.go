// Package labels owns the settings that say where labels come from, and the reading of labels
// from members' data during a scan. Sorting samples into classes is left to package classes.
package labels

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// Config says how samples get their labels.
type Config struct {
	Settings

	// DirDepth says which directory of a path the source "dir" takes, counted from 1. If it is 0,
	// that is worked out from the samples. A subset takes it from the whole dataset.
	DirDepth int
}

// Settings is index.Labels, which documents the fields.
type Settings struct {
	Source     string
	Main       []string
	Map        func() (map[string]string, error)
	MapVersion uint64

	Names        func(shard string) []string
	NamesVersion uint64
}

// DefaultMain returns the extensions of common images.
func DefaultMain() []string { return []string{"jpg", "jpeg", "png", "webp"} }

// CheckSource returns an error unless text can be Config.Source.
func CheckSource(text string) error {
	kind, argument, _ := strings.Cut(text, ":")
	switch {
	case text == "cls" || text == "shard" || text == "dir":
		return nil
	case argument != "" && (kind == "json" || kind == "map"):
		return nil
	case argument != "" && kind == "regex":
		_, err := regexp.Compile(argument)
		return err
	}
	return errors.New("want cls, json:FIELD, shard, dir, regex:EXPR or map:FILE")
}

// Kind splits the source at its colon.
func (c Settings) Kind() (kind, argument string) {
	kind, argument, _ = strings.Cut(c.Source, ":")
	if kind == "" {
		kind = "cls"
	}
	return kind, argument
}

// Field returns the JSON field that a scan must read, if any.
func (c Settings) Field() string {
	kind, field := c.Kind()
	if kind != "json" {
		return ""
	}
	return field
}

// MainExtensions returns Main, or its default.
func (c Settings) MainExtensions() []string {
	if len(c.Main) == 0 {
		return DefaultMain()
	}
	return c.Main
}

// Hash is the same for settings that give the same classes. It is 0 for the defaults.
func (c Settings) Hash() uint64 {
	if c.Names != nil {
		unnamed := c
		unnamed.Names = nil
		return xxh3.HashString(fmt.Sprint(unnamed.Hash(), c.NamesVersion))
	}
	kind, argument := c.Kind()
	if kind == "cls" && slices.Equal(c.MainExtensions(), DefaultMain()) {
		return 0
	}
	if kind == "map" {
		argument = fmt.Sprint(c.MapVersion)
	}
	return xxh3.HashString(fmt.Sprintf("%q %q %q", kind, argument, c.MainExtensions()))
}

var splitWords = map[string]string{
	"train": "train", "training": "train", "trainval": "train", "test": "test", "testing": "test",
	"val": "validation", "valid": "validation", "validation": "validation", "eval": "validation",
}

// SplitOf returns the split that a name stands for (train, validation or test), or "".
func SplitOf(name string) string {
	word := strings.ToLower(strings.TrimRight(name, "0123456789"))
	return splitWords[strings.TrimSuffix(word, "set")]
}

// NeedsAllShards reports whether a sample's label may depend on other shards than its own.
func (c Config) NeedsAllShards() bool {
	kind, _ := c.Kind()
	return kind == "dir" || kind == "map"
}
