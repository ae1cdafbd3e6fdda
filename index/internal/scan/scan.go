// Package scan turns one shard into its section. It opens and decodes the shard, has the shard's
// format list the members, and tells damage from a read that failed. It does not decide which
// shards need a scan, and stores nothing.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/format"
	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/source"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
	"shardfs/index/internal/window"
)

// probeSize is how much of each end of a shard is probed, unless it is a plain archive.
const probeSize = 4 << 10

// Options are the settings of one scan.
type Options struct {
	format.Options
	Arena      *scratch.Arena // is to hold the result
	LabelField string         // the JSON field to read labels from, if any
	Progress   *source.Progress

	// ChecksumsIfFree asks for checksums unless the scan could otherwise skip some of a remote shard's bytes.
	ChecksumsIfFree bool

	// Watch, if set, is shown each member as the scan meets it. It may be shown the same ones again,
	// if the scan starts over. Its error ends the scan.
	Watch func(e *memberlist.Entry, isCompressed bool) error
}

// minSkipped is the size from which the scan of a remote shard does not fetch a member.
const minSkipped = 2 << 20

// A Result is a section with its row of the catalog. The row does not say where the
// section or the shard is, or what the shard is called.
type Result struct {
	Data []byte
	Info file.Shard
}

// damage is an error about a shard's own bytes, which trying again will not cure.
type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

// AsDamage marks an error as one about a shard's own bytes.
func AsDamage(err error) error { return damage{err} }

// IsDamage reports whether an error is about a shard's own bytes, and not about reading them.
func IsDamage(err error) bool {
	_, is := errors.AsType[damage](err)
	return is
}

// Shard scans shard i. A remote shard that seems damaged is fetched and scanned once more,
// since the transfer may have been garbled, now or when it was cached.
func Shard(ctx context.Context, set source.Set, i int, opts Options) (*Result, error) {
	if opts.ChecksumsIfFree && set.Shards[i].Remote && !opts.KeepsChecksums() {
		summing := opts
		summing.Checksums = true
		summing.MaxSummed = minSkipped
		if result, err := Shard(ctx, set, i, summing); !errors.Is(err, format.ErrTooLargeToSum) {
			return result, err
		}
	}
	result, err := scanOnce(ctx, set, i, opts, false)
	if IsDamage(err) && set.Shards[i].Remote {
		opts.Progress.Expect(set.Shards[i].Size)
		return scanOnce(ctx, set, i, opts, true)
	}
	return result, err
}

func scanOnce(ctx context.Context, set source.Set, i int, opts Options, uncached bool) (*Result, error) {
	in, err := openInput(ctx, set, i, uncached, opts.Progress)
	if err != nil {
		return nil, err
	}
	defer in.reader.Close()
	shard := &set.Shards[i]
	in.report(0)
	result, err := scanInput(in, set, shard, opts)
	in.report(in.size)
	if err != nil && in.failure == nil && ctx.Err() == nil && !errors.Is(err, format.ErrTooLargeToSum) {
		err = damage{err}
	}
	// The names of a split archive's parts cannot show that the last one is missing.
	switch {
	case shard.NextPart == "":
	case IsDamage(err):
		err = fmt.Errorf("%w; if it is cut short, its part %s may be missing", err, shard.NextPart)
	case err == nil && result.Info.Warnings.Has(warning.NoEndMarker):
		return nil, damage{fmt.Errorf("it has no end marker, so its part %s seems to be missing", shard.NextPart)}
	}
	return result, err
}

func scanInput(in *input, set source.Set, shard *source.Shard, opts Options) (*Result, error) {
	raw := window.OnFile(in, in.size)
	startProbe, err := format.Probe(raw, 0, probeSize)
	if err != nil {
		return nil, err
	}
	decoder, err := in.decoder(set, raw)
	if err != nil {
		return nil, err
	}
	result := &Result{Info: file.Shard{
		Stem: opts.Stem, Size: in.size, Version: shard.VersionHash(), Revision: file.Version, LabelField: opts.LabelField,
	}}
	info := &result.Info
	list := memberlist.New(opts.Arena, in.size, opts.LabelField)
	if opts.Watch != nil {
		list.Watch = func(e *memberlist.Entry) error {
			err := opts.Watch(e, decoder != nil)
			in.failure = cmp.Or(in.failure, err) // it is no damage
			return err
		}
	}

	var streamMap []byte
	var readAgain memberlist.ReadFunc
	if decoder == nil {
		readAgain = func(off int64, n int) ([]byte, error) { return raw.Read(off, n, 0) }
		err = listMembers(raw, shard.Name, list, opts, info)
	} else {
		err = listMembers(window.OnStream(decoder), shard.Name, list, opts, info)
		if err == nil {
			streamMap = decoder.Map()
		}
		decoder.Close()
	}
	info.StreamMapSize = uint64(len(streamMap))
	if err == nil && !info.IsPlainArchive() {
		info.Probes[0] = startProbe
		info.Probes[1], err = format.Probe(raw, max(in.size-probeSize, 0), probeSize)
	}
	if err != nil {
		return nil, err
	}
	if !info.HasChecksums {
		info.Probes = format.Probes{}
	}

	result.Data, info.Section.ID, info.Counts, err = list.Finish(readAgain, streamMap)
	if err != nil {
		return nil, err
	}
	info.Section.Size = uint64(len(result.Data))
	info.Warnings = list.Warnings.OrNil()
	return result, nil
}

// listMembers has the content's format fill the list, and records in info what the format found.
func listMembers(content *window.Window, name string, list *memberlist.List, opts Options, info *file.Shard) error {
	head, err := content.Read(0, format.HeadSize, 0)
	if err != nil {
		return err
	}
	shardFormat, number := registry.Detect(head, name)
	found, err := shardFormat.Scan(content, list, opts.Options)
	if err != nil {
		return err
	}
	info.Format = number
	info.Traits = shardFormat.Traits()
	info.HasChecksums = opts.KeepsChecksums() || info.Traits.Records
	info.Probes = found.Probes
	info.StreamedSamples = found.StreamedSamples
	info.WidsSamples = found.WidsSamples
	if found.DependsOnKeyDot {
		info.KeyDot = file.Only(opts.KeyDot)
	}
	return nil
}

// CheckDanglingLinks returns damage if a link that leads nowhere is named as the main
// member of a sample would be, since that sample is lost.
func (r *Result) CheckDanglingLinks(mainExtensions []string) error {
	if !r.Info.Warnings.Has(warning.DanglingLink) {
		return nil
	}
	return CheckDanglingLinks(r.Section, mainExtensions)
}

// Section opens the result's section. It panics with table.Damage.
func (r *Result) Section() *section.Section {
	return r.Info.OpenSection(table.Open(r.Data, r.Info.Section.ID))
}

// CheckDanglingLinks is Result.CheckDanglingLinks for any section.
func CheckDanglingLinks(open func() *section.Section, mainExtensions []string) (err error) {
	malformed := table.Guard(func() { // the section may have been copied from a downloaded index
		s := open()
		for _, row := range s.Members() {
			if !row.Has(section.Dangling) {
				continue
			}
			p := s.Path(row)
			hasExtension := func(extension string) bool {
				return strings.HasSuffix(strings.ToLower(p), "."+strings.ToLower(extension))
			}
			if names.InSample(p) && slices.ContainsFunc(mainExtensions, hasExtension) {
				err = damage{fmt.Errorf("member %q is a link to %q, which is no file of this shard; "+
					"pack it again with tar --dereference, or mount with [MountConfig.View] tree", p, s.LinkTarget(row))}
				return
			}
		}
	})
	if malformed != nil {
		return fmt.Errorf("its index is damaged: %w", malformed)
	}
	return err
}
