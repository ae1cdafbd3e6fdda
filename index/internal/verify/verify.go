// Package verify reads shards whole, and reports all that is wrong with each: its own damage,
// and how it differs from its portable index. It uses no cached index and writes nothing.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"shardfs/index/internal/file"
	"shardfs/index/internal/format"
	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/scan"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/source"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
	"shardfs/index/internal/window"
)

// The kinds of Fault. Package index documents them.
const (
	Damaged     = "damaged"
	Unreadable  = "unreadable"
	NoEndMarker = "no-end-marker"
	BadMember   = "checksum"
	NotAsListed = "index"
)

const (
	// maxFaults ends the search in a shard that is damaged throughout.
	maxFaults = 1000

	remedy = "copy the shard again, or if it was changed on purpose, run shardfs index"
)

// Fault is index.Fault, which documents the fields.
type Fault struct{ Kind, Member, Text string }

// A Report is what reading all of a shard has shown.
type Report struct {
	Faults   []Fault
	Found    *file.Shard // nil unless the shard could be scanned to its end
	Indexed  bool        // a portable index has it
	Compared bool        // with the checksums there
}

// Config says what to verify. See index.Config.
type Config struct {
	source.Set
	KeyDot   names.KeyDot
	Labels   labels.Config
	Listings func(i int) []portable.Listing
	Progress func(done, total int64)

	ScratchDir string
}

// Shards returns a report for each shard. It also returns the warnings that a mount would
// give of each shard alone, except those that are faults.
func Shards(ctx context.Context, cfg Config) (reports []Report, warnings []string, err error) {
	progress := &source.Progress{Report: cfg.Progress}
	for i := range cfg.Shards {
		progress.Expect(cfg.Shards[i].Size)
	}
	reports = make([]Report, len(cfg.Shards))
	err = cfg.ForEach(ctx, func(ctx context.Context, i int) error {
		v := &verifier{cfg: &cfg, shard: i}
		entries := portable.Entries(cfg.Listings(i), cfg.Shards[i].Offset)
		if len(entries) > 0 {
			v.entry = entries[0]
		}
		v.run(ctx, progress)
		reports[i] = v.Report
		return ctx.Err()
	})
	var all warning.Tallies
	for i, report := range reports {
		if report.Found != nil {
			all.AddShard(cfg.Shards[i].Name, report.Found.Warnings)
		}
	}
	return reports, all.Messages(func(kind warning.Kind) bool { return kind != warning.NoEndMarker }), err
}

// A verifier is for one shard.
type verifier struct {
	Report
	cfg   *Config
	shard int
	entry *portable.Entry // nil if no portable index has the shard
}

func (v *verifier) add(kind, member, format string, args ...any) {
	fault := Fault{kind, member, fmt.Sprintf(format, args...)}
	if len(v.Faults) == 0 || v.Faults[0] != fault { // a second pass meets the first fault again
		v.Faults = append(v.Faults, fault)
	}
}

// scanOptions prefers the settings that the portable index was made with. Scanned with
// those, an undamaged shard gives the very section that is in the index.
func (v *verifier) scanOptions(overall *source.Progress) scan.Options {
	shard := &v.cfg.Shards[v.shard]
	var reported int64
	countOnce := func(done, _ int64) { // a second scan of a remote shard adds nothing
		done = min(done, shard.Size)
		overall.Advance(done - reported)
		reported = done
	}
	opts := scan.Options{
		Options:    format.Options{Stem: shard.Stem, KeyDot: v.cfg.KeyDot, Checksums: true},
		LabelField: v.cfg.Labels.Field(),
		Progress:   &source.Progress{Report: countOnce},
	}
	if v.entry != nil {
		opts.Stem = v.entry.Stem
		opts.LabelField = v.entry.LabelField
		if v.entry.KeyDot != file.EitherDot {
			opts.KeyDot = v.entry.KeyDot == file.OnlyLastDot
		}
	}
	return opts
}

func (v *verifier) run(ctx context.Context, progress *source.Progress) {
	v.Indexed = v.entry != nil
	opts := v.scanOptions(progress)
	opts.Arena = scratch.New(v.cfg.ScratchDir)
	defer opts.Arena.Close()
	result, err := scan.Shard(ctx, v.cfg.Set, v.shard, opts)
	if err == nil {
		err = result.CheckDanglingLinks(v.cfg.Labels.MainExtensions())
	}
	switch {
	case scan.IsDamage(err):
		v.add(Damaged, "", "%v", err)
		v.reread(ctx, v.findFurtherDamage)
	case err != nil:
		v.add(Unreadable, "", "%v", err)
		return
	default:
		v.Found = new(result.Info) // a copy, which lets go of the section
		if v.Found.Warnings.Has(warning.NoEndMarker) {
			v.add(NoEndMarker, "", "it has no proper end marker, so it may be cut; copy or pack the shard again")
		}
	}
	if v.Indexed {
		v.compareWithIndex(ctx)
	}
}

func (v *verifier) compareWithIndex(ctx context.Context) {
	now, was := v.Found, v.entry
	size := v.cfg.Shards[v.shard].Size
	faultsBefore := len(v.Faults)
	sameSection := now != nil && now.Section.ID == was.Section.ID
	v.Compared = sameSection
	if !sameSection {
		v.reread(ctx, v.checkMembers)
	}
	membersMatch := len(v.Faults) == faultsBefore
	switch {
	case now == nil:
		if size != was.Size {
			v.add(NotAsListed, "", "it has %d bytes, and the index says %d; %s", size, was.Size, remedy)
		}
	case membersMatch && !sameSection && now.Probes == was.Probes && was.MayHaveWrongLinks():
		v.add(NotAsListed, "", "its index is from a release that misread some links, so every new machine scans it; "+
			"run shardfs index again")
	case size != was.Size || now.Members != was.Members:
		v.add(NotAsListed, "", "it has %d files in %d bytes, and the index says %d in %d; %s",
			now.Members, size, was.Members, was.Size, remedy)
	case membersMatch && (now.Digest != was.Digest || now.Probes != was.Probes):
		v.add(NotAsListed, "", "its headers are not those that were indexed; %s", remedy)
	}
}

// reread makes a further pass over the shard's content.
func (v *verifier) reread(ctx context.Context, pass func(content *window.Window)) {
	if err := scan.Reread(ctx, v.cfg.Set, v.shard, pass); err != nil {
		v.Compared = false
		v.add(Unreadable, "", "%v", err)
	}
}

// findFurtherDamage goes on where a scan gives up.
func (v *verifier) findFurtherDamage(content *window.Window) {
	head, _ := content.Read(0, format.HeadSize, 0) // the checker meets a failure again
	shardFormat, _ := registry.Detect(head, "")
	checker := shardFormat.NewChecker(content)
	for len(v.Faults) < maxFaults {
		err := checker.CheckNext()
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) {
			return
		}
		v.add(Damaged, "", "%v", err)
		if !checker.Recover() {
			return
		}
	}
}

// checkMembers reports each run of consecutive members that fail their checksums in the index.
func (v *verifier) checkMembers(content *window.Window) {
	_ = table.Guard(func() { // Portable.Check reports a damaged index
		s := v.entry.File.Section(v.entry.Row)
		bad := v.findBadMembers(s, content)
		path := func(member int) string { return s.Path(s.Member(uint64(member))) }
		for first := 0; first < len(bad); first++ {
			if !bad[first] {
				continue
			}
			last := first
			for last+1 < len(bad) && bad[last+1] {
				last++
			}
			if last == first {
				v.add(BadMember, path(first), "member %q does not match its checksum in the index; %s", path(first), remedy)
			} else {
				v.add(BadMember, path(first), "the %d members from %q to %q do not match their checksums in the index; %s",
					last-first+1, path(first), path(last), remedy)
			}
			first = last
		}
	})
}

// findBadMembers checks all checksums of a section, from the front of the content to its back.
func (v *verifier) findBadMembers(s *section.Section, content *window.Window) []bool {
	type check struct {
		section.Checksum
		member uint64
	}
	var checks []check
	limit := content.Size()
	if content.IsStream() {
		limit = file.MaxDecoded(v.cfg.Shards[v.shard].Size)
	}
	for member, row := range s.Members() {
		header := row.HeaderChecksum()
		if header.Size > 0 {
			checks = append(checks, check{header, member})
		}
		for chunk := range s.Chunks(row, limit) {
			checks = append(checks, check{chunk, member})
		}
	}
	slices.SortFunc(checks, func(a, b check) int { return cmp.Compare(a.Offset, b.Offset) })
	bad := make([]bool, s.Len())
	v.Compared = true
	for _, c := range checks {
		content.Hold(c.Offset)
		data, err := content.Read(c.Offset, int(c.Size), window.StreamRead)
		if err != nil {
			v.Compared = false // a stream that cannot be decoded is a fault already
			break
		}
		bad[c.member] = bad[c.member] || !c.Matches(data)
	}
	return bad
}
