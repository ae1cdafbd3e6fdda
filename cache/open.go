package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/source"
)

// This file opens a list of files, and joins those that are stored in parts.

// openAtOnce hides the round trip that opening a remote file takes.
const openAtOnce = 64

// A part is a stored file. Most files have one.
type part struct {
	location Location
	remote   bool
	file     source.File // source.Missing if err is set
	err      error
}

// openAll also returns the pins of the parts of each joined file, by its number.
func openAll(
	ctx context.Context, storage *Storage, locations []Location, cfg Config, counters *source.Counters,
) ([]blockstore.File, map[int][]Pin, error) {
	var partLocations []Location
	for i, l := range locations {
		if cfg.Parts[i] == nil {
			partLocations = append(partLocations, l)
		}
		partLocations = append(partLocations, cfg.Parts[i]...)
	}
	if cfg.Pins != nil && len(cfg.Pins) != len(partLocations) {
		return nil, nil, fmt.Errorf("there are %d pins for %d files", len(cfg.Pins), len(partLocations))
	}
	if cfg.Pins == nil {
		storage.client.ListAhead(ctx, partLocations)
	}
	parts := openParts(ctx, storage.client, partLocations, cfg, counters)
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}

	partsOf := make([][]part, len(locations))
	rest := parts
	for i, l := range locations {
		n := max(len(cfg.Parts[i]), 1)
		partsOf[i] = rest[:n]
		rest = rest[n:]
		if err := cfg.reportFailure(i, l, partsOf[i]); err != nil {
			return nil, nil, err
		}
	}
	files := make([]blockstore.File, len(locations))
	partPins := map[int][]Pin{}
	for i, l := range locations {
		isRemote := slices.ContainsFunc(partsOf[i], func(p part) bool { return p.remote })
		files[i] = blockstore.File{File: partsOf[i][0].file, Name: l.String(), Remote: isRemote}
		if cfg.Parts[i] != nil {
			files[i].File = join(partsOf[i], storage.log)
			for _, p := range partsOf[i] {
				partPins[i] = append(partPins[i], p.file.Pin())
			}
		}
	}
	return files, partPins, nil
}

// openParts stops at the first error that has no listener.
func openParts(ctx context.Context, client *source.Client, locations []Location, cfg Config, counters *source.Counters) []part {
	parts := make([]part, len(locations))
	isRemote := source.CrossNetwork(locations)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(openAtOnce)
	for i := 0; i < len(parts) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			p := &parts[i]
			p.location = locations[i]
			p.remote = isRemote[i]
			if cfg.Pins != nil {
				p.file, p.err = client.Reopen(ctx, p.location, cfg.Pins[i], counters)
			} else {
				p.file, p.err = client.Open(ctx, p.location, counters)
			}
			if p.err != nil && cfg.listener(p.err) != nil {
				p.file = source.Missing()
				return nil
			}
			return p.err
		})
	}
	_ = group.Wait() // the caller takes the errors in order
	return parts
}

// listener returns the function that is told of an error in opening a file, if any.
func (cfg Config) listener(err error) func(int, error) {
	switch {
	case cfg.Pins != nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return cfg.Missing
	}
	return cfg.Unreadable
}

// reportFailure gives the first error among the parts of file i to its listener, or else returns it.
func (cfg Config) reportFailure(i int, file Location, parts []part) error {
	for _, p := range parts {
		err := p.err
		if err == nil || errors.Is(err, context.Canceled) { // that follows from another part's error
			continue
		}
		if cfg.Parts[i] != nil {
			err = partError(p.location, err)
		}
		err = fmt.Errorf("shard %s: %w", file, err)
		listener := cfg.listener(err)
		if listener == nil {
			return err
		}
		listener(i, err)
		break
	}
	return nil
}

func partError(part Location, err error) error {
	name := path.Base(part.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its part %s is missing: %w", name, err)
	}
	return fmt.Errorf("part %s: %w", name, err)
}

func join(parts []part, log *slog.Logger) source.File {
	named := make([]source.Part, len(parts))
	for i, p := range parts {
		if p.file == source.Missing() {
			return p.file
		}
		named[i] = source.Part{Name: path.Base(p.location.Path()), File: p.file}
	}
	warnOfShortPart(parts[:len(parts)-1], log)
	return source.Join(named)
}

// warnOfShortPart takes all parts but the last. A plain tar need not show that one has lost bytes.
func warnOfShortPart(parts []part, log *slog.Logger) {
	var usual int64
	for _, p := range parts {
		usual = max(usual, p.file.Size())
	}
	for _, p := range parts {
		if p.file.Size() < usual-1 { // split -n gives some parts one byte more than others
			log.Warn(fmt.Sprintf("part %s has %d bytes, where other parts have %d; check that it is whole", p.location, p.file.Size(), usual))
			return
		}
	}
}
