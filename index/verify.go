package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"shardfs/index/internal/tarscan"
	"shardfs/index/internal/tfrecord"
	"shardfs/index/internal/window"
)

// The kinds of Fault.
const (
	Damaged     = "damaged"       // it is cut, of no known format, or fails a checksum of its own
	Unreadable  = "unreadable"    // a read of it fails
	NoEndMarker = "no-end-marker" // it may be cut
	BadMember   = "checksum"      // members fail their checksums in the portable index
	NotAsListed = "index"         // it differs from that index in another way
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
// mount would give of each shard alone, but for those that are faults.
func Verify(ctx context.Context, cfg Config) (verdicts []Verdict, warnings []string, err error) {
	cfg.Checksums = true
	progress, all := newBuild(cfg), catalog{shards: make([]shardInfo, len(cfg.Shards))}
	for _, s := range cfg.Shards {
		progress.total.Add(s.Size)
	}
	verdicts = make([]Verdict, len(cfg.Shards))
	err = eachShard(ctx, len(cfg.Shards), func(ctx context.Context, i int) error {
		v := newVerifier(progress, i)
		all.shards[i] = v.run(ctx)
		verdicts[i], all.shards[i].name = v.Verdict, cfg.Shards[i].Name
		return ctx.Err()
	})
	return verdicts, sentences(all.oddities(func(kind noteKind) bool { return kind != noteUnfinished })), err
}

// A verifier is for one shard.
type verifier struct {
	Verdict
	*build // of that shard alone
	shard  Shard

	listed *listed // nil if no portable index has the shard
}

func newVerifier(all *build, i int) *verifier {
	cfg, reported := all.cfg, int64(0)
	v := &verifier{shard: cfg.Shards[i]}
	cfg.Open = func(ctx context.Context, _ int) (Reader, error) { return all.cfg.Open(ctx, i) }
	cfg.Progress = func(done, _ int64) {
		done = min(done, v.shard.Size)
		all.advance(done - reported)
		reported = done
	}
	// Scanned as it was then, a sound shard gives the very section that is in the index.
	if rows := rowsOf(v.shard, all.listings(i)); len(rows) > 0 {
		v.Indexed = true
		v.listed = rows[0]
		v.shard.Stem = v.listed.stem
		cfg.Labels = Labels{Main: cfg.Labels.Main}
		if v.listed.field != "" {
			cfg.Labels.Source = "json:" + v.listed.field
		}
		if v.listed.dots != 0 {
			cfg.LastDot = v.listed.dots == lastDot.stored()
		}
	}
	cfg.Shards = []Shard{v.shard}
	cfg.Portable, cfg.Listings = nil, nil
	v.build = newBuild(cfg)
	return v
}

func (v *verifier) add(kind, member, format string, args ...any) {
	f := Fault{kind, member, fmt.Sprintf(format, args...)}
	if !slices.Contains(v.Faults[:min(len(v.Faults), 1)], f) { // a second pass meets the first again
		v.Faults = append(v.Faults, f)
	}
}

func (v *verifier) run(ctx context.Context) shardInfo {
	data, info, err := v.scanSurely(ctx, 0)
	if err == nil {
		err = checkDanglingLinks(data, &info, v.cfg.Labels.main())
	}
	_, damaged := errors.AsType[damage](err)
	switch {
	case damaged:
		v.add(Damaged, "", "%v", err)
		v.again(ctx, v.findFurtherDamage)
		info = shardInfo{}
	case err != nil:
		v.add(Unreadable, "", "%v", err)
		return shardInfo{}
	case info.notes[noteUnfinished].count > 0:
		v.add(NoEndMarker, "", "it has no proper end marker, so it may be cut; copy or pack the shard again")
	}
	if v.Scanned = !damaged; v.Scanned {
		v.Found, v.Joined = info.summary(), info.notes[noteJoined].count > 0
	}
	if v.Indexed {
		v.compare(ctx, &info)
	}
	return info
}

func (v *verifier) compare(ctx context.Context, info *shardInfo) {
	const remedy = "copy the shard again, or if it was changed on purpose, run shardfs index"
	before := len(v.Faults)
	if v.Compared = v.Scanned && info.section.id == v.listed.section.id; !v.Compared {
		v.again(ctx, func(content *window.Window) { v.checkMembers(content, remedy) })
	}
	switch was := v.listed; {
	case uint64(v.shard.Size) != was.size && !v.Scanned:
		v.add(NotAsListed, "", "it has %d bytes, and the index says %d; %s", v.shard.Size, was.size, remedy)
	case !v.Scanned:
	case len(v.Faults) == before && info.section.id != was.section.id && info.probes == was.probes && was.Index.file.mayHaveWrongLinks(was.row):
		v.add(NotAsListed, "", "its index %s, so every new machine scans it; %s", oldLinks.what, oldLinks.remedy)
	case uint64(v.shard.Size) != was.size || info.members != was.members:
		v.add(NotAsListed, "", "it has %d files in %d bytes, and the index says %d in %d; %s", info.members, v.shard.Size, was.members, was.size, remedy)
	case len(v.Faults) == before && (info.digest != was.digest || info.probes != was.probes):
		v.add(NotAsListed, "", "its headers are not those that were indexed; %s", remedy)
	}
}

// again makes a further pass over the shard's content.
func (v *verifier) again(ctx context.Context, pass func(content *window.Window)) {
	r, err := v.cfg.Open(ctx, 0)
	if err != nil {
		v.add(Unreadable, "", "%v", err)
		return
	}
	defer r.Close()
	if cached, ok := r.(interface{ Forget() }); ok {
		cached.Forget()
	}
	s := &scan{cfg: &v.cfg, shard: v.shard, in: &input{ctx: ctx, r: r, advance: func(int64) {}}}
	content := window.OnFile(s.in, v.shard.Size)
	if decoder, err := s.decoder(content); decoder != nil {
		defer decoder.Close()
		pass(window.OnStream(&lastingFailure{r: decoder}))
	} else if err == nil {
		pass(content)
	}
	if s.in.failure != nil {
		v.Compared = false
		v.add(Unreadable, "", "%v", s.in.failure)
	}
}

// A lastingFailure does not read on after an error, as a decoder might.
type lastingFailure struct {
	r   io.Reader
	err error
}

func (l *lastingFailure) Read(p []byte) (n int, _ error) {
	if l.err == nil {
		n, l.err = l.r.Read(p)
	}
	return n, l.err
}

// maxFaults ends the search in a shard that is past hope.
const maxFaults = 1000

// findFurtherDamage goes on where a scan gives up.
func (v *verifier) findFurtherDamage(content *window.Window) {
	tar, records := tarscan.New(content), tfrecord.New(content)
	next, recover := func() error { _, err := tar.Next(); return err }, tar.Recover
	if head, _ := content.Read(0, blockSize, 0); tfrecord.Starts(head) && !tarscan.Starts(head) {
		next, recover = func() error { _, err := records.Next(); return err }, records.Recover
	}
	for len(v.Faults) < maxFaults {
		err := next()
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			if v.add(Damaged, "", "%v", err); !recover() {
				return
			}
		}
	}
}

// checkMembers reports each run of members that fail their checksums in the index.
func (v *verifier) checkMembers(content *window.Window, remedy string) {
	type check struct {
		span
		member uint64
	}
	_ = guard(func() { // Portable.Check reports a damaged index
		s := v.listed.Index.file.section(v.listed.row)
		var checks []check
		for member := range s.members.Len() {
			row := s.members.Row(member)
			if w := witness(row); w.size > 0 {
				checks = append(checks, check{w, member})
			}
			for i := int64(0); row.Get(colFlags)&flagSymlink == 0 && i < chunkCount(storedSize(row)); i++ {
				checks = append(checks, check{s.chunk(row, i), member})
			}
		}
		slices.SortFunc(checks, func(a, b check) int { return cmp.Compare(a.off, b.off) })
		bad := make([]bool, s.members.Len()+1)
		v.Compared = true
		for _, c := range checks {
			content.Hold(int64(c.off))
			data, err := content.Read(int64(c.off), int(c.size), window.StreamRead)
			if err != nil {
				v.Compared = false // a stream that cannot be decoded is a fault already
				break
			}
			bad[c.member] = bad[c.member] || uint64(len(data)) < c.size || !c.matches(data)
		}
		path := func(member int) string { return s.path(s.members.Row(uint64(member))) }
		for first, end := slices.Index(bad, true), 0; first >= 0; first = end + slices.Index(bad[end:], true) {
			if end = first + slices.Index(bad[first:], false); end == first+1 {
				v.add(BadMember, path(first), "member %q does not match its checksum in the index; %s", path(first), remedy)
			} else {
				v.add(BadMember, path(first), "the %d members from %q to %q do not match their checksums in the index; %s", end-first, path(first), path(end-1), remedy)
			}
			if !slices.Contains(bad[end:], true) {
				break
			}
		}
	})
}

// Check reads all of the index, and returns the first damage in it.
func (p *Portable) Check() error {
	f := p.file
	return guard(func() {
		for i := range f.shards {
			f.blob(f.shards[i].section).Verified()
		}
		f.blob(f.mergedAt).Verified()
		f.blob(f.classesAt).Verified()
	})
}
