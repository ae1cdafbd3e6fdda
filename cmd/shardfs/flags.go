package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"shardfs/fs"
)

// noEnvironment lists the flags that say what one call is to do, and so make no
// sense as a standing setting.
var noEnvironment = []string{"help", "version", "json", "output", "watch", "lazy", "source", "part", "merge", "match"}

// applyEnvironment sets each flag that was not given from SHARDFS_<FLAG>.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "SHARDFS_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value := os.Getenv(name)
		if err != nil || value == "" || f.Changed || slices.Contains(noEnvironment, f.Name) {
			return
		}
		setErr := f.Value.Set(value)
		if setErr != nil {
			err = fmt.Errorf("invalid value %q in %s: %w", value, name, setErr)
		}
	})
	return err
}

// A sizeFlag is a number of bytes. G and GiB are binary, and GB is decimal.
type sizeFlag struct {
	value *int64
	least int64
}

var sizeSyntax = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *(?:([kmgtp])(i|ib|b)?|b)?$`)

func (s sizeFlag) Set(text string) error {
	m := sizeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if m == nil {
		return errors.New("want a size such as 512MiB or 4G")
	}
	n, _ := strconv.ParseFloat(m[1], 64) // out of range gives infinity, refused below
	if m[2] != "" {
		base := 1024.0
		if m[3] == "b" {
			base = 1000
		}
		n *= math.Pow(base, float64(strings.Index("kmgtp", m[2])+1))
	}
	switch {
	case n >= 1<<62:
		return errors.New("the size is too large")
	case n < float64(s.least):
		return fmt.Errorf("want at least %s", humanize.IBytes(uint64(s.least)))
	}
	*s.value = int64(math.Round(n))
	return nil
}

func (s sizeFlag) String() string {
	if *s.value <= 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*s.value))
}

func (sizeFlag) Type() string { return "SIZE" }
func (s sizeFlag) exact() any { return *s.value }

// A countFlag is a whole number, in decimal.
type countFlag struct {
	value *int64
	least int64
}

func (c countFlag) Set(text string) error { return boundedFlag{c, math.MaxInt32}.Set(text) }
func (c countFlag) String() string        { return strconv.FormatInt(*c.value, 10) }
func (countFlag) Type() string            { return "N" }
func (c countFlag) exact() any            { return *c.value }

type boundedFlag struct {
	countFlag
	most int64
}

func (b boundedFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < b.least || n > b.most {
		return fmt.Errorf("want a whole number from %d to %d", b.least, b.most)
	}
	*b.value = n
	return nil
}

// A numberFlag is from 0 to most, and need not be whole.
type numberFlag struct {
	value *float64
	most  float64
}

func (f numberFlag) Set(text string) error {
	n, err := strconv.ParseFloat(text, 64)
	inRange := n >= 0 && n <= f.most
	if err != nil || !inRange {
		return fmt.Errorf("want a number from 0 to %.0f, such as 0.5", f.most)
	}
	*f.value = n
	return nil
}

func (f numberFlag) String() string { return strconv.FormatFloat(*f.value, 'f', -1, 64) }
func (numberFlag) Type() string     { return "NUMBER" }
func (f numberFlag) exact() any     { return *f.value }

// A durationFlag is a duration, or a number of seconds.
type durationFlag struct {
	value *time.Duration
	least time.Duration
}

func (t durationFlag) Set(text string) error {
	_, err := strconv.ParseFloat(text, 64)
	if err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < t.least {
		return fmt.Errorf("want a time of at least %v, such as 250ms, 30s or 5m", t.least)
	}
	*t.value = d
	return nil
}

func (t durationFlag) String() string { return t.value.String() }
func (durationFlag) Type() string     { return "TIME" }

// A checkedFlag is text that passes a check.
type checkedFlag struct {
	value *string
	kind  string
	check func(string) error
}

func (c checkedFlag) Set(text string) error {
	*c.value = text
	return c.check(text)
}

func (c checkedFlag) String() string { return *c.value }
func (c checkedFlag) Type() string   { return c.kind }

// A choiceFlag is one of a few words.
type choiceFlag[T ~string] struct {
	value   *T
	choices []T
}

func (c choiceFlag[T]) Set(text string) error {
	if !slices.Contains(c.choices, T(text)) {
		return fmt.Errorf("want %s", c.Type())
	}
	*c.value = T(text)
	return nil
}

func (c choiceFlag[T]) String() string { return string(*c.value) }

func (c choiceFlag[T]) Type() string {
	words := make([]string, len(c.choices))
	for i, choice := range c.choices {
		words[i] = string(choice)
	}
	return strings.Join(words, "|")
}

// A pathFlag is made absolute, because the daemon leaves the working directory.
type pathFlag struct{ value *string }

func (p pathFlag) Set(text string) (err error) {
	if text == "" || fs.IsURL(text) {
		return errors.New("want a path")
	}
	*p.value = text
	if !filepath.IsAbs(text) {
		var cwd string
		cwd, err = syscall.Getwd() // not $PWD, from which ".." may lead elsewhere
		*p.value = filepath.Join(cwd, text)
		if strings.HasSuffix(text, "/") {
			*p.value += "/" // it must be a directory
		}
	}
	return err
}

func (p pathFlag) String() string { return *p.value }
func (pathFlag) Type() string     { return "PATH" }

// A locationsFlag gathers paths and URLs.
type locationsFlag struct{ values *[]string }

func (l locationsFlag) Set(text string) error {
	if !fs.IsURL(text) {
		if err := (pathFlag{&text}).Set(text); err != nil {
			return err
		}
	}
	*l.values = append(*l.values, text)
	return nil
}

func (l locationsFlag) String() string { return strings.Join(*l.values, ",") }
func (locationsFlag) Type() string     { return "PATH" }

func addCacheDirFlag(flags *pflag.FlagSet, dir *string) {
	*dir = defaultCacheDir()
	flags.Var(pathFlag{dir}, "cache-dir", "`DIR` for cached indexes, shard data and logs")
}

func defaultCacheDir() string {
	base := os.Getenv("XDG_CACHE_HOME")
	if filepath.IsAbs(base) {
		return filepath.Join(base, "shardfs")
	}
	if os.Geteuid() == 0 {
		return "/var/cache/shardfs"
	}
	home, err := os.UserHomeDir()
	if err != nil {
		account, err := user.Current()
		if err != nil {
			return ""
		}
		home = account.HomeDir
	}
	return filepath.Join(home, ".cache", "shardfs")
}
