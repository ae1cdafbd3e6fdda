package test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
)

type diagnosis struct {
	Findings []struct{ Kind, Evidence, Remedy string }
	Settings map[string]any
}

func diagnose(t *testing.T, args ...string) (d diagnosis) {
	t.Helper()
	check(t, json.Unmarshal([]byte(succeed(t, shardfs, append([]string{"doctor", "--json"}, args...)...).stdout), &d))
	return d
}

// healthy returns the members of 100 samples in 4 classes.
func healthy(shard int) (pairs []string) {
	for i, class := range seeded(shard).Perm(100) {
		key := fmt.Sprint(shard, "-", i)
		pairs = append(pairs, key+".cls", fmt.Sprint(class%4), key+".jpg", strings.Repeat("x", 100*(1+i)))
	}
	return pairs
}

func TestDoctorFindsEachFaultAndNoOther(t *testing.T) {
	t.Parallel()
	needProgram(t, "zstd")
	for want, spoil := range map[string]func(shard int, pairs []string) []string{
		"": func(_ int, pairs []string) []string {
			pairs[2] = strings.Replace(pairs[2], "jpg", "png", 1)
			return pairs
		},
		`lacking-member: 4 of 400 samples lack the .jpg that the rest have (first: "0-99.cls" in 0.tar)`: func(_ int, pairs []string) []string { return pairs[:398] },
		`dots-in-keys: 4 of 400 samples hold several files of one type`: func(_ int, pairs []string) []string {
			return append(pairs, strings.Replace(pairs[398], ".", ".v2.", 1), "")
		},
		`repeated-keys: 300 samples repeat a key of an earlier shard`: func(int, []string) []string { return healthy(0) },
		`not-adjacent: 4 of 400 samples lie among the members of another (first: "0-1.jpg" in 0.tar)`: func(_ int, pairs []string) []string {
			pairs[2], pairs[6] = pairs[6], pairs[2]
			return pairs
		},
		`sorted-by-class: the shards are sorted by class: 99% of neighbouring samples share theirs, where a shuffle gives 25%`: func(shard int, pairs []string) []string {
			for i := 1; i < len(pairs); i += 4 {
				pairs[i] = fmt.Sprint(shard)
			}
			return pairs
		},
		`uneven-shards: the shards are uneven: 1.tar has 10 samples and 0.tar has 100`: func(shard int, pairs []string) []string {
			return pairs[:map[bool]int{true: 40, false: 400}[shard == 1]]
		},
	} {
		files := map[string][]byte{}
		for shard := range 4 {
			files[fmt.Sprint(shard, ".tar")] = shardOf(spoil(shard, healthy(shard))...)
		}
		dir := directoryOf(t, files)
		succeed(t, shardfs, "index", dir)
		found := diagnose(t, "--workers=4", dir).Findings
		if len(found) != min(len(want), 1) || want != "" && (!strings.HasPrefix(found[0].Kind+": "+found[0].Evidence, want) || found[0].Remedy == "") {
			t.Errorf("got %q, want %q", found, want)
		}
		if want != "" {
			continue
		}
		screen := succeed(t, shardfs, "doctor", "--workers=4", dir).stdout
		mentions(t, screen, "4 shards, 400 samples, 800 files", "sample size (median 4.9 KiB)", "####", "396 .jpg (1.9 MiB)", "4, with 100 samples each", "No findings.")
		atMost(t, "lines", int64(strings.Count(screen, "\n")), 24)
		kinds := ""
		for _, f := range diagnose(t, "--workers=2", "--world=3", compress(t, generate(t, synthetic.Spec{Files: 100, Size: 30_000, Shards: 1, Classes: 1}), "zstd")).Findings {
			kinds += " " + f.Kind
		}
		equal(t, "kinds", kinds, " too-few-shards no-seeking no-portable-index")
	}
}

func TestDoctorsSettings(t *testing.T) {
	t.Parallel()
	for shards, want := range map[int]string{99: "false 1000", 100: "true 1000", 1000: "true 0"} {
		s := diagnose(t, generate(t, synthetic.Spec{Files: 2001, Size: 10, Shards: shards, Classes: 5})).Settings
		equal(t, fmt.Sprint("streaming ", shards, " shards"), fmt.Sprint(s["shuffle_shards"], s["sample_buffer"]), want)
	}
	dir := generateIndexed(t, synthetic.Spec{Files: 1001, Size: 3000, Shards: 4, Classes: 5})
	mentions(t, succeed(t, shardfs, "doctor", "--batch-size=100", dir).stdout, "fits the page cache", "a plain shuffle", "shuffle=True",
		"persistent_workers=True", "prefetch_factor=4", "11 per epoch on 1 rank, or 10 with drop_last=True")
	mentions(t, succeed(t, shardfs, "doctor", "--world=2", dir).stdout, "DistributedSampler(dataset)", "sampler.set_epoch(epoch)")

	s := serve(t, dir)
	screen := succeed(t, shardfs, "doctor", "--workers=0", "--world=2", "--batch-size=100", "--label=dir", "--memory=1M", "--cache-size=1M", "--cache-dir", t.TempDir(), s.URL+"/").stdout
	mentions(t, screen, "does not fit the disk cache", "RANK-of-2.idx", "num_workers=0\n", "4 or more workers", "6 per epoch on 2 ranks")
	atMost(t, "bytes fetched", sentBytes(s), 200_000)
}

func TestDoctorKeepsNamesFromDrivingTheTerminal(t *testing.T) {
	t.Parallel()
	screen := succeed(t, shardfs, "doctor", directoryOf(t, map[string][]byte{"\x1b[2J.tar": tarOf("a.\x1b[2J\nx", "b.\x1b[2J\nx", "c.y")})).stdout
	equal(t, "escapes", strings.Contains(screen, "\x1b") || strings.Contains(screen, "\nx"), false)
}
