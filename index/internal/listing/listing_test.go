package listing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/build"
	"shardfs/index/internal/names"
	"shardfs/index/internal/shardtest"
)

func list(t *testing.T, r Request) (members []string) {
	t.Helper()
	r.Yield = func(m Member) error {
		members = append(members, fmt.Sprintf("%d/%s key %s at %d+%d", m.Shard, m.Path, m.Key, m.Offset, m.Size))
		return nil
	}
	shardtest.Check(t, r.Run(t.Context()))
	slices.Sort(members)
	return members
}

// mayBeReplaced picks the files outside samples. A scan lists such a file before it meets the member that replaces it.
func mayBeReplaced(member string) bool {
	end := strings.IndexAny(member+"=", "=-|%")
	return !names.InSample(member[:end])
}

func TestAListingIsTheSameDuringAScanAndFromAnIndex(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		members := slices.DeleteFunc(shardtest.RandomMembers(rng, 30), mayBeReplaced)
		cfg := shardtest.Serve(shardtest.Tar(members...), shardtest.Records(2)).Config()
		unindexed := build.Options{ForExtraction: true} // or an image that is a dangling link is damage
		built, err := build.Open(t.Context(), cfg, unindexed)
		shardtest.Check(t, err)
		t.Cleanup(built.File.Close)
		indexed := build.Options{ForExtraction: true, Listings: shardtest.Listings(t, built.File)}
		for _, pattern := range []Pattern{"", "a", "b.jpg", "a/b", "*.cls"} {
			scanned := list(t, Request{Config: cfg, Match: pattern, Options: unindexed})
			stored := list(t, Request{Config: cfg, Match: pattern, Options: indexed})
			if !slices.Equal(scanned, stored) {
				t.Fatalf("seed %d, %q:\nscanned %q\n stored %q", seed, pattern, scanned, stored)
			}
		}
	}
}

func TestWhatAPatternMatches(t *testing.T) {
	const memberPath, key, stem = "cat/[1].left.jpg", "cat/[1]", "train-3"
	for pattern, want := range map[Pattern]bool{
		"":                         true,
		"[1]":                      true,
		"cat/[1]":                  true,
		"[1].left.jpg":             true,
		"*.jpg":                    true,
		"cat/*":                    true,
		"[1]~train-3.left.jpg":     true,
		"cat~[1].left.jpg":         true,
		"cat~[1]~train-3.left.jpg": true,
		"[1]~train-4.left.jpg":     false,
		"cat":                      false,
		"1":                        false,
		"[":                        false,
	} {
		if got := pattern.matches(memberPath, key, stem); got != want {
			t.Errorf("%q matches: %v", pattern, got)
		}
	}
}

func TestAListingEndsWithItsFirstError(t *testing.T) {
	cfg := shardtest.Serve(shardtest.Tar("a.jpg", "b.jpg"), shardtest.Tar("c.jpg")).Config()
	for _, stop := range []error{ErrStopAfterScan, errors.New("the pipe is closed")} {
		var seen []string
		err := Request{Config: cfg, Yield: func(m Member) error {
			seen = append(seen, m.Path)
			return stop
		}}.Run(t.Context())
		if !errors.Is(err, stop) || strings.Join(seen, " ") != "a.jpg" {
			t.Errorf("after %q: listed %v, and ended with %v", stop, seen, err)
		}
	}
}
