package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"shardfs/cache"
	"shardfs/index"
)

// Missing is the kind of problem of a shard that is not there. The other kinds are those of an index.Fault.
const Missing = "missing"

// A SkipList says for which kinds of problem a shard is left out, where it would otherwise
// be an error, and collects the shards that have been.
type SkipList struct {
	kinds  []string
	report func(shard, kind string, cause error)
	names  []string
}

// NewSkipList returns an empty list. report is called once for each shard that is left out.
func NewSkipList(report func(shard, kind string, cause error), kinds ...string) *SkipList {
	return &SkipList{kinds: kinds, report: report}
}

// Names returns the shards that have been left out so far.
func (s *SkipList) Names() []string { return append([]string{}, s.names...) }

func (s *SkipList) allows(kind string) bool { return slices.Contains(s.kinds, kind) }

func (s *SkipList) add(shard, kind string, cause error) {
	if !slices.Contains(s.names, shard) {
		s.names = append(s.names, shard)
		s.report(shard, kind, cause)
	}
}

// An InvalidFile is a sidecar that is there, but cannot be used.
type InvalidFile struct {
	At    cache.Location
	Cause error
}

// A Policy is what a command does about the problems that the steps find. A function that
// returns an error stops the step with it.
type Policy struct {
	Skips *SkipList

	// InvalidSizes is told of each sizes.json that cannot be used.
	InvalidSizes func(InvalidFile)

	// UnfinishedTar is told of each tar of nested shards that has no proper end marker.
	UnfinishedTar func(outer index.Shard)

	// GoneFromDir is told of the shards that a directory's portable index lists and that are not
	// there. GoneFromTar is the same for a nested shard, unless Skips takes it. Each is given
	// the usual response, which it may call.
	GoneFromDir func(at cache.Location, names []string, usual func() error) error
	GoneFromTar func(name string, tarMayBeCut bool, usual error) error
}

// DefaultPolicy is that of a mount. A missing or damaged shard is an error, or with
// Config.SkipDamaged a warning.
func DefaultPolicy(cfg Config) Policy {
	var kinds []string
	if cfg.SkipDamaged {
		kinds = []string{Missing, index.Damaged}
	}
	warn := func(_, _ string, cause error) { cfg.Log.Warn(fmt.Sprintf("skipping %v", cause)) }
	return Policy{
		Skips:         NewSkipList(warn, kinds...),
		InvalidSizes:  func(file InvalidFile) { cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v", file.At, file.Cause)) },
		UnfinishedTar: func(index.Shard) {}, // the index has a warning for it
		GoneFromDir:   func(_ cache.Location, _ []string, usual func() error) error { return usual() },
		GoneFromTar:   func(_ string, _ bool, usual error) error { return usual },
	}
}

// WarnOfInvalidIndex warns that a portable index is not used.
func WarnOfInvalidIndex(log *slog.Logger, file InvalidFile) {
	if errors.Is(file.Cause, fs.ErrInvalid) {
		log.Warn(fmt.Sprintf("%s cannot be fetched, so reads are not checked against it: %v; if it exists, name a copy with [Config.Indexes]",
			file.At, file.Cause))
		return
	}
	log.Warn(fmt.Sprintf("%s is ignored: %v; run shardfs index again", file.At, file.Cause))
}

// skipMissing takes the shards that a sidecar lists in its directory and that are not there.
// It skips them if it may, and otherwise returns the error.
func (s *Source) skipMissing(dir, sidecar cache.Location, names []string, skips *SkipList) error {
	if len(names) == 0 {
		return nil
	}
	if !skips.allows(Missing) {
		return fmt.Errorf("shard %s%s is missing, though %s lists it; restore it, or name the rest with a glob such as '*.tar'",
			slices.Min(names), andMore(len(names)-1), sidecar)
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		l := dir.Join(name)
		shown, _ := filepath.Rel(s.Set.Dir.Path(), l.Path()) // both are absolute
		skips.add(shown, Missing, fmt.Errorf("shard %s: it is missing, though %s lists it", l, sidecar))
	}
	return nil
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}
