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

	"shardfs/cache/internal/source"
)

// This file opens the files of a cache, and joins those that are stored in parts.

// openAtOnce hides the round trip that opening a remote shard takes.
const openAtOnce = 64

func openShards(ctx context.Context, storage *Storage, locations []Location, cfg Config) (*shards, error) {
	n := len(locations)
	s := &shards{locations: slices.Clip(locations), sources: make([]source.Source, n), far: make([]bool, n)}

	// File i is stored[firsts[i]:firsts[i+1]].
	var stored []Location
	firsts := make([]int, n+1)
	for i, l := range locations {
		if cfg.Parts[i] == nil {
			stored = append(stored, l)
		}
		stored = append(stored, cfg.Parts[i]...)
		firsts[i+1] = len(stored)
	}
	if cfg.Pins != nil && len(cfg.Pins) != len(stored) {
		return nil, fmt.Errorf("there are %d pins for %d files", len(cfg.Pins), len(stored))
	}
	opened, errs := openAll(ctx, storage.client, stored, cfg, &s.counters)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i := range locations {
		for at := firsts[i]; at < firsts[i+1]; at++ {
			if errs[at] == nil || errors.Is(errs[at], context.Canceled) {
				continue
			}
			err := errs[at]
			if cfg.Parts[i] != nil {
				err = partError(stored[at], err)
			}
			err = fmt.Errorf("shard %s: %w", locations[i], err)
			listener := cfg.listener(err)
			if listener == nil || cfg.Pins != nil {
				return nil, err
			}
			listener(i, err)
			break
		}
	}

	far := source.CrossNetwork(stored)
	order := make([]int, n)
	for i := range locations {
		order[i] = i
		s.far[i] = slices.Contains(far[firsts[i]:firsts[i+1]], true)
		parts := opened[firsts[i]:firsts[i+1]]
		switch {
		case slices.Contains(parts, source.Missing()):
			s.sources[i] = source.Missing()
		case cfg.Parts[i] == nil:
			s.sources[i] = parts[0]
		default:
			s.sources[i] = join(cfg.Parts[i], parts, storage.log)
		}
	}
	s.opened = opened
	s.lane = newLane(s.sources, order)
	return s, nil
}

// listener returns the function that is told of an error in opening a file, if any.
func (cfg Config) listener(err error) func(int, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return cfg.Missing
	}
	return cfg.Unreadable
}

// openAll stops at the first error that has no listener. A file that cannot be opened is
// source.Missing.
func openAll(ctx context.Context, client *source.Client, locations []Location, cfg Config, counters *source.Counters) ([]source.File, []error) {
	sources := make([]source.File, len(locations))
	errs := make([]error, len(locations))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(openAtOnce)
	for i := 0; i < len(locations) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			if cfg.Pins != nil {
				sources[i], errs[i] = client.Reopen(ctx, locations[i], cfg.Pins[i], counters)
				return errs[i]
			}
			sources[i], errs[i] = client.Open(ctx, locations[i], counters)
			if errs[i] != nil && cfg.listener(errs[i]) != nil {
				sources[i] = source.Missing()
				return nil
			}
			return errs[i]
		})
	}
	_ = group.Wait() // the caller takes the errors in order
	return sources, errs
}

func partError(part Location, err error) error {
	name := path.Base(part.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its part %s is missing: %w", name, err)
	}
	return fmt.Errorf("part %s: %w", name, err)
}

// join warns of a short part before the last, since a plain tar need not show such a loss.
func join(locations []Location, sources []source.File, log *slog.Logger) source.Source {
	parts := make([]source.Part, len(sources))
	for i, src := range sources {
		parts[i] = source.Part{Name: path.Base(locations[i].Path()), File: src}
	}
	var usual int64
	for _, part := range parts[:len(parts)-1] {
		usual = max(usual, part.Size())
	}
	// split -n gives some parts one byte more than others.
	short := slices.IndexFunc(parts[:len(parts)-1], func(part source.Part) bool { return part.Size() < usual-1 })
	if short >= 0 {
		log.Warn(fmt.Sprintf("part %s has %d bytes, where other parts have %d; check that it is whole", locations[short], parts[short].Size(), usual))
	}
	return source.Join(parts)
}
