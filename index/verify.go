package index

import (
	"context"

	"shardfs/index/internal/verify"
	"shardfs/index/internal/warning"
)

// The kinds of Fault.
const (
	Damaged     = verify.Damaged     // "damaged": it is cut, of no known format, or fails a checksum of its own
	Unreadable  = verify.Unreadable  // "unreadable": a read of it fails
	NoEndMarker = verify.NoEndMarker // "no-end-marker": it may be cut
	BadMember   = verify.BadMember   // "checksum": members fail their checksums in the portable index
	NotAsListed = verify.NotAsListed // "index": it differs from that index in another way
)

// A Fault is one thing that is wrong with a shard.
type Fault struct {
	Kind   string
	Member string // the first that it affects, if that is known
	Text   string
}

// A Verdict is what reading all of a shard has shown.
type Verdict struct {
	Faults []Fault

	Scanned  bool // to its end, so that Found is set
	Found    Summary
	Indexed  bool // the portable index has it
	Compared bool // with the checksums there
	Joined   bool // members follow an end marker
}

// Verify reads cfg.Shards whole, and compares them with the first portable index that lists each.
// It uses no cached index and writes none. It also returns the warnings that a
// mount would give of each shard alone, except those that are faults.
func Verify(ctx context.Context, cfg Config) (verdicts []Verdict, warnings []string, err error) {
	settings := cfg.buildConfig()
	reports, warnings, err := verify.Shards(ctx, verify.Config{
		Set: settings.Set, KeyDot: settings.KeyDot, Labels: settings.Labels, Listings: cfg.listings(), Progress: cfg.Progress,
		ScratchDir: cfg.CacheDir,
	})
	verdicts = make([]Verdict, len(reports))
	for i, report := range reports {
		v := Verdict{Scanned: report.Found != nil, Indexed: report.Indexed, Compared: report.Compared}
		for _, fault := range report.Faults {
			v.Faults = append(v.Faults, Fault(fault))
		}
		if v.Scanned {
			v.Found = Summary(report.Found.Summary())
			v.Joined = report.Found.Warnings.Has(warning.Concatenated)
		}
		verdicts[i] = v
	}
	return verdicts, warnings, err
}
