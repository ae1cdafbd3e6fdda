package fs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/status"
	"shardfs/fs/internal/view"
)

// This file starts a mount whose shards are scanned on demand.

// checkOnDemand refuses the settings that need the members of all shards.
func (c MountConfig) checkOnDemand() error {
	for _, setting := range []struct {
		isSet bool
		name  string
	}{
		{!slices.Contains([]string{"", view.Samples, view.ByShard, view.Shards}, c.View), "[MountConfig.View] " + c.View},
		{c.Keys != "" || c.ExcludeKeys != "", "a list of keys"},
		{c.Label != "", "[Config.Label]"},
		{c.ClassNames != "", "[Config.ClassNames]"},
		{len(c.FileLists) > 0, "[MountConfig.FileLists]"},
		{c.Preload, "[MountConfig.Preload]"},
		{c.wantsKernelViews(), "[Config.Path] kernel"},
	} {
		if setting.isSet {
			return fmt.Errorf("%s needs all shards to be scanned first, so it cannot go with [MountConfig.ScanOnDemand]", setting.name)
		}
	}
	return nil
}

func startOnDemand(ctx context.Context, cfg MountConfig, point string) (*Mount, error) {
	if err := cfg.checkOnDemand(); err != nil {
		return nil, err
	}
	src, err := dataset.ResolveOnDemand(ctx, dataset.Config(cfg.Config))
	if err != nil {
		return nil, err
	}
	var roster *dataset.Roster
	err = checkNothingHidden(point, src.Set, cfg.CacheDir)
	if err == nil {
		roster, err = dataset.NewRoster(ctx, src)
	}
	if err != nil {
		src.Close()
		return nil, err
	}
	roster.WarnOfGaps()
	cfg.warnIfNotEmpty(point)
	cfg.Config = Config(src.Config)
	m := &Mount{cfg: cfg, source: src, roster: roster, shown: shown{Since: time.Now()}, handover: make(Handover, handoverFiles)}
	return m.start(ctx)
}

func (m *Mount) newTreeOnDemand(context.Context) (*view.Tree, error) {
	kept, err := m.handover.openKept()
	if err != nil {
		return nil, err
	}
	d, err := ondemand.New(m.roster, m.shown.Since, kept)
	if err != nil {
		return nil, err
	}
	m.closers = append(m.closers, d.Close)
	if m.stopSidecars != nil {
		m.closers = append(m.closers, m.stopSidecars)
	}
	m.cache = d.Cache()
	m.startMonitor(status.Config{
		Cache: d.Cache(), Shards: len(m.roster.Shards), Skipped: append([]string{}, m.roster.Skipped...), Total: d.Total, Unscanned: d.Unscanned,
	})
	return view.NewOnDemand(view.Config{Shards: m.roster.Shards, Only: m.cfg.View, Stats: m.monitor.StatsJSON}, d, m.shown.Since)
}
