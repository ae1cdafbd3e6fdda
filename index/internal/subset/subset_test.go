package subset_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/file"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/subset"
)

// twoShards has the samples 0:0, 0:1, 1:0 and 1:1, by shard and number. The key 01 is in both shards.
func twoShards(t *testing.T) *file.File {
	server := shardtest.Serve(shardtest.Tar("01.jpg", "01.cls", "cat/02.jpg", "README"), shardtest.Tar("01.jpg", "03.jpg"))
	return shardtest.Build(t, server.Config())
}

func find(t *testing.T, f *file.File, keys string) subset.Match {
	t.Helper()
	match, err := subset.Find(t.Context(), f, strings.FieldsSeq(keys), []string{"jpg"}, t.TempDir())
	shardtest.Check(t, err)
	return match
}

func selected(f *file.File, s *subset.Selection) string {
	var samples []string
	for shard := range f.Shards {
		for sample := range f.Shards[shard].Samples {
			if s.Choice(shard).HasSample(sample) {
				samples = append(samples, fmt.Sprintf("%d:%d", shard, sample))
			}
		}
	}
	return strings.Join(samples, " ")
}

func TestWhichSamplesKeysFit(t *testing.T) {
	f := twoShards(t)
	for _, c := range []struct{ keys, samples, unmatched string }{
		{keys: "cat/02", samples: "0:1"},
		{keys: "02.jpg 03", samples: "0:1 1:1"},
		{keys: "01.cls", samples: "0:0"},
		{keys: "1/01", samples: "1:0"},
		{keys: "0/01 01", samples: "0:0 1:0"},
		{keys: "0/cat/02.jpg cat/02 02", samples: "0:1"},
		{keys: "by-shard/1/01.jpg by-shard/0/01.cls", samples: "0:0 1:0"},
		{keys: "by-shard/0/cat/02.jpg 02 03", samples: "0:1 1:1"},
		{keys: "03 by-shard/cat/02.jpg", samples: "1:1", unmatched: "by-shard/cat/02.jpg"},
		{keys: "03 README", samples: "1:1", unmatched: "README"},
		{keys: "1/cat/02", unmatched: "1/cat/02"},
	} {
		match := find(t, f, c.keys)
		if got := selected(f, match.Selection); got != c.samples || match.FirstUnmatched != c.unmatched || match.Ambiguity != nil {
			t.Errorf("%s: fits %q and not %q, ambiguity %v", c.keys, got, match.FirstUnmatched, match.Ambiguity)
		}
	}
}

func TestAKeyThatFitsTwoSamplesNamesBoth(t *testing.T) {
	got := fmt.Sprint(find(t, twoShards(t), "01").Ambiguity)
	if !strings.Contains(got, `"01.jpg" in 0.tar and "01.jpg" in 1.tar`) {
		t.Errorf("the ambiguity is %s", got)
	}
}

func TestACancelledMatchGivesNoSelection(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := subset.Find(ctx, twoShards(t), slices.Values([]string{"03"}), nil, "")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// A hash names a cached index, so two selections that shared one would show each other's samples.
func TestEverySelectionHasItsOwnHashAndSurvivesEncoding(t *testing.T) {
	f := twoShards(t)
	names := []string{"0/01", "0/cat/02", "1/01", "1/03"}
	hashes := map[uint64]bool{}
	for choice := range 1 << len(names) {
		keys := ""
		for i, name := range names {
			if choice&(1<<i) != 0 {
				keys += name + " "
			}
		}
		kept := find(t, f, keys).Selection
		rest := subset.All(f)
		rest.Remove(kept)
		if kept.Len()+rest.Len() != 4 {
			t.Errorf("%s: kept %s, and the rest is %s", keys, selected(f, kept), selected(f, rest))
		}
		for _, s := range []*subset.Selection{kept, rest} {
			decoded, err := subset.Decode(s.Encode())
			shardtest.Check(t, err)
			if selected(f, decoded) != selected(f, s) || decoded.Hash() != s.Hash() {
				t.Errorf("%s decodes as %s", selected(f, s), selected(f, decoded))
			}
			hashes[s.Hash()] = true
		}
	}
	if len(hashes) != 32 {
		t.Errorf("32 selections have %d hashes", len(hashes))
	}
}
