package status

import (
	"fmt"

	"shardfs/cache"
)

// noticeableWait is the share of the time from which readers count as waiting. A loader
// that prefetches hides less.
const noticeableWait = 0.1

// Waiting reports whether readers have lately been waiting for storage.
func (r Report) Waiting() bool { return r.Recent.WaitShare >= noticeableWait }

// Verdict says in a sentence or two whether readers wait for storage, and why.
func (r Report) Verdict() string {
	recent := r.Recent
	switch {
	case !r.Waiting() && r.Path == cache.Kernel:
		return "The kernel serves the files by itself, so these figures do not include their reads."
	case !r.Waiting() && recent.Reads == 0:
		return "Readers are not waiting for storage: no read has reached the daemon lately, " +
			"so they are idle or the kernel has their files."
	case !r.Waiting():
		return "Readers are not waiting for storage."
	}
	why := "They read faster than the storage delivers."
	switch {
	case recent.Retries > 0:
		why = "Requests to it are failing or stalling."
	case r.Pattern == "shuffled" && r.FillGoal < r.ContentBytes:
		why = "Their reads jump between shards in an order that is not known, and the dataset is larger than the caches; " +
			"use an epoch plan, or raise --cache-size."
	case r.Filling && r.FillBytes < r.FillGoal:
		why = "That should end once the caches are filled."
	case r.Pattern == "stray":
		why = "Their reads have no pattern that could be fetched ahead."
	}
	return fmt.Sprintf("Readers are waiting for storage %.0f%% of the time. %s", 100*recent.WaitShare, why)
}
