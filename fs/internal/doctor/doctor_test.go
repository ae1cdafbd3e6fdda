package doctor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
)

func diagnose(t *testing.T, files fixture.Files, job Job) *Report {
	cfg := dataset.Config{Shards: []string{fixture.Dir(t, files)}, Log: new(fixture.Log).Logger()}
	r, err := Run(t.Context(), cfg, job)
	fixture.Check(t, err)
	return r
}

func TestEachFaultIsFoundAndNoOther(t *testing.T) {
	var sorted []string
	for i := range 40 {
		sorted = append(sorted, fmt.Sprintf("%d.jpg", i), fmt.Sprintf("%d.cls=%d", i, i/20))
	}
	for want, files := range map[string]fixture.Files{
		"[]":                {"0.tar": fixture.Labelled(0, 20)},
		"[gap]":             {"0.tar": fixture.Labelled(0, 20), "2.tar": fixture.Labelled(20, 20)},
		"[uneven-shards]":   {"0.tar": fixture.Labelled(0, 4), "1.tar": fixture.Labelled(20, 20)},
		"[several-splits]":  {"train.tar": fixture.Labelled(0, 20), "val.tar": fixture.Labelled(20, 20)},
		"[sorted-by-class]": {"0.tar": fixture.Tar(sorted...)},
		"[lacking-member]":  {"0.tar": fixture.Tar("a.jpg", "a.txt", "b.png", "b.txt", "c.jpg")},
		"[not-adjacent]":    {"0.tar": fixture.Tar("a.jpg", "b.jpg", "a.txt", "b.txt")},
		"[dots-in-keys]":    {"0.tar": fixture.Tar("a.v1.jpg", "a.v2.jpg")},
	} {
		var kinds []string
		for _, f := range diagnose(t, files, Job{Workers: 1, World: 1, BatchSize: 1}).Findings {
			if f.Kind != "no-portable-index" && f.Kind != "oddity" {
				kinds = append(kinds, f.Kind)
			}
		}
		fixture.Equal(t, kinds, want)
	}
}

func TestSettingsFollowTheJob(t *testing.T) {
	r := diagnose(t, fixture.Files{"0.tar": fixture.Labelled(0, 21)}, Job{Workers: AnyWorkers, World: 2, BatchSize: 4})
	s := r.Settings
	fixture.Equal(t, []any{s.Steps, s.StepsDropLast, s.Plan, s.Workers}, []any{3, 2, "idx", s.AdvisedWorkers})
	fixture.Mentions(t, r.Findings, "too-few-shards")
	_, err := Run(t.Context(), dataset.Config{}, Job{})
	fixture.Mentions(t, err, "a job needs")
}

func TestASpreadCountsEveryNumberAndIsNearItsMedian(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		var counted tally
		numbers := make([]int64, 1+rng.IntN(200))
		for i := range numbers {
			numbers[i] = rng.Int64N(1 << rng.IntN(40))
			counted.add(numbers[i])
		}
		slices.Sort(numbers)
		s := counted.spread()
		var inBuckets int64
		for _, b := range s.Buckets {
			inBuckets += b.Count
		}
		median := numbers[(len(numbers)-1)/2]
		fixture.Equal(t, []int64{s.Min, s.Max, inBuckets}, []int64{numbers[0], slices.Max(numbers), int64(len(numbers))})
		if max(s.Median-median, median-s.Median) > median/128 || len(s.Buckets) > maxBuckets {
			t.Fatalf("%+v, with a true median of %d", s, median)
		}
	}
}
