package main

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"shardfs/fs"
	"shardfs/index"
)

// addSampleFlags adds the flags that say what the shards are, and how their members
// make samples.
func addSampleFlags(flags *pflag.FlagSet, cfg *fs.Config) {
	flags.BoolVar(&cfg.Nested, "nested", false, "the tars inside each plain tar are the shards")
	flags.Var(switchFlag{&cfg.LastDot, "first", "last"}, "key-dot", "which dot of a file name ends the key")
}

func addIndexFlag(flags *pflag.FlagSet, cfg *fs.Config) {
	flags.Var(locationsFlag{&cfg.Indexes}, "index",
		"portable index `FILE|URL`; may be repeated (default the nearest shardfs.index at or above each shard)")
}

// addLayoutFlags adds the sample flags, and those that sort samples into classes.
func addLayoutFlags(flags *pflag.FlagSet, cfg *fs.Config) {
	addSampleFlags(flags, cfg)
	cfg.Main = index.DefaultMain()
	flags.Var(checkedFlag{&cfg.Label, "SOURCE", index.CheckLabelSource}, "label",
		"cls, json:FIELD, shard, dir, regex:EXPR or map:FILE (default cls, if every sample has one)")
	flags.StringVar(&cfg.ClassNames, "class-names", "", "a `FILE` of names for numbered labels: a JSON list or object, or one on each line")
	flags.Var(extensionsFlag{&cfg.Main}, "main", "which member stands for a sample in classes/ and epochs/")
}

// A switchFlag is one of two words.
type switchFlag struct {
	value   *bool
	off, on string
}

func (s switchFlag) Set(text string) error {
	if text != s.off && text != s.on {
		return errors.New("want " + s.Type())
	}
	*s.value = text == s.on
	return nil
}

func (s switchFlag) String() string {
	if *s.value {
		return s.on
	}
	return s.off
}

func (s switchFlag) Type() string { return s.off + "|" + s.on }

type extensionsFlag struct{ value *[]string }

func (e extensionsFlag) Set(text string) error {
	*e.value = nil
	for extension := range strings.SplitSeq(text, ",") {
		extension = strings.TrimLeft(strings.TrimSpace(extension), "*.")
		if extension == "" || strings.Contains(extension, "/") {
			return errors.New("want extensions with commas between, such as jpg,png")
		}
		*e.value = append(*e.value, strings.ToLower(extension))
	}
	return nil
}

func (e extensionsFlag) String() string { return strings.Join(*e.value, ",") }
func (extensionsFlag) Type() string     { return "EXT,..." }
