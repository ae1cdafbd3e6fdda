package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestSizesAreBinaryUnlessTheyEndInB(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "123": 123, "123B": 123, "4k": 4 << 10, "4KB": 4000, "512MiB": 512 << 20, "2T": 2 << 40, "1PB": 1e15,
		"1G": 1 << 30, "1g": 1 << 30, "1Gi": 1 << 30, "1GiB": 1 << 30, "1gib": 1 << 30, "1GB": 1e9, "1gb": 1e9,
		"1.5G": 3 << 29, ".5M": 1 << 19, "4.1MB": 4_100_000, " 1.0 GiB ": 1 << 30,
	} {
		got := int64(-1)
		if err := (sizeFlag{value: &got}).Set(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
}

func TestABadSizeSaysWhyAndChangesNothing(t *testing.T) {
	for want, texts := range map[string][]string{
		"want a size":      {"", "G", "-1G", "1,5G", "1e9", "0x10", "1GG", "1iB", "50%", "inf"},
		"too large":        {"8192P", strings.Repeat("9", 400)},
		"at least 1.0 MiB": {"0", "512", "1MB"},
	} {
		for _, text := range texts {
			got := int64(7)
			if err := (sizeFlag{value: &got, least: 1 << 20}).Set(text); got != 7 || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %d, %v, want an error with %q", text, got, err, want)
			}
		}
	}
}

func TestTheEnvironmentSetsFlagsThatWereNotGiven(t *testing.T) {
	for name, c := range map[string]struct{ variable, value, args, want string }{
		"a variable alone":          {"SHARDFS_CACHE_SIZE", "2k", "", "2048 fail false"},
		"the flag wins":             {"SHARDFS_CACHE_SIZE", "2k", "--cache-size=3", "3 fail false"},
		"even at its default":       {"SHARDFS_ON_ERROR", "skip", "--on-error=fail", "1 fail false"},
		"and over a bad variable":   {"SHARDFS_CACHE_SIZE", "lots", "--cache-size=3", "3 fail false"},
		"an empty one is not set":   {"SHARDFS_CACHE_SIZE", "", "", "1 fail false"},
		"--json has none":           {"SHARDFS_JSON", "true", "", "1 fail false"},
		"a bad one is named as bad": {"SHARDFS_ON_ERROR", "ignore", "", `invalid value "ignore" in SHARDFS_ON_ERROR: want fail|skip`},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range []string{"SHARDFS_CACHE_SIZE", "SHARDFS_ON_ERROR"} {
				t.Setenv(variable, "")
			}
			t.Setenv(c.variable, c.value)
			size, onError := int64(1), "fail"
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			flags.Var(sizeFlag{value: &size}, "cache-size", "")
			flags.Var(choiceFlag[string]{&onError, []string{"fail", "skip"}}, "on-error", "")
			json := flags.Bool("json", false, "")
			if err := flags.Parse(strings.Fields(c.args)); err != nil {
				t.Fatal(err)
			}
			err := applyEnvironment(flags)
			got := fmt.Sprintf("%d %s %t", size, onError, *json)
			if err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheCacheDirectoryFollowsAnAbsoluteXDGCacheHome(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", "")
	fallback := defaultCacheDir()
	for value, want := range map[string]string{"/scratch/": "/scratch/shardfs", "relative": fallback} {
		t.Setenv("XDG_CACHE_HOME", value)
		if got := defaultCacheDir(); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}
