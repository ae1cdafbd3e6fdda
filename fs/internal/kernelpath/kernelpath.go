// Package kernelpath has the kernel serve a mount's data views by itself, from an EROFS image that
// points into local tars. The FUSE mount stays below, and serves everything else.
//
// Such reads pass none of the daemon's checks. So the package holds a lease on every shard, and
// takes the views away when a writer comes (guard.go). It also loads cold shards into the page
// cache (warm.go). Package erofs writes the image, and package mountpoint mounts it.
package kernelpath

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/frontend/erofs"
	"shardfs/fs/internal/lease"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/view"
)

// A Cache is the part of cache.Reader that the views use.
type Cache interface {
	Fit() (bytes, room int64)
	Warm(context.Context)
}

// Config is what the views need.
type Config struct {
	Dataset *dataset.Dataset
	Tree    *view.Tree
	Cache   Cache
	Log     *slog.Logger
	erofs.Settings

	// Paths are the directories of the mount that the image covers. The root is ".".
	Paths []string
}

// Views are the kernel's views of one mount. They must be closed.
type Views struct {
	cfg     Config
	leases  *lease.Set
	devices []*os.File
	places  []erofs.Place
	image   *os.File

	isServing atomic.Bool
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Prepare takes the leases, and finds or writes the image.
func Prepare(ctx context.Context, cfg Config) (*Views, error) {
	v := &Views{cfg: cfg, leases: lease.NewSet(), stop: func() {}}
	err := v.openDevices()
	if err == nil {
		err = v.openImage(ctx)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// CheckFiles says why the kernel cannot read a source's files, as far as that shows before they are scanned.
func CheckFiles(src *dataset.Source) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	files := src.Set.Shards
	switch {
	case len(files) > erofs.MaxDevices:
		return fmt.Errorf("EROFS can read at most %d shards", erofs.MaxDevices)
	case uint64(len(files)) > limit.Cur/8:
		return fmt.Errorf("it keeps every shard open, which needs ulimit -n %d", 8*len(files))
	case src.Config.CacheDir == "":
		return errors.New("it needs a cache directory for its image; name one with [Config.CacheDir]")
	}
	for _, file := range files {
		if !file.Location.IsLocal() {
			return fmt.Errorf("shard %s is not local", file.Location)
		}
		if file.Parts != nil {
			return fmt.Errorf("shard %s is split into parts", file.Location)
		}
		var st unix.Statfs_t
		if unix.Statfs(file.Location.Path(), &st) == nil && st.Type == unix.OVERLAYFS_SUPER_MAGIC {
			return fmt.Errorf("shard %s is on overlayfs, as the files of a container's image are; put it on a volume", file.Location)
		}
	}
	return nil
}

// CheckShards says why the kernel cannot read a dataset's shards. It looks only at the first member of each.
func CheckShards(d *dataset.Dataset) error {
	for i, shard := range d.Shards {
		isVerbatim := true
		if first, ok := d.Index.Member(i, 0); ok {
			_, isVerbatim, _ = d.Index.Locate(first) // an error shows again when the image is written
		}
		switch {
		case shard.Remote:
			return fmt.Errorf("shard %s is on a network filesystem", shard.Location)
		case d.Index.Map(i) != nil:
			return fmt.Errorf("shard %s is compressed", shard.Location)
		case !isVerbatim:
			return fmt.Errorf("shard %s is not a plain tar, or has sparse members", shard.Location)
		}
	}
	return nil
}

// openDevices takes a lease on each file that holds shards, and then checks that it is still the one that was indexed.
func (v *Views) openDevices() error {
	d := v.cfg.Dataset
	if err := CheckShards(d); err != nil {
		return err
	}
	for i, shard := range d.Shards {
		path := d.Files.LocationOf(d.List, i).Path()
		isNewFile := i == 0 || path != v.devices[len(v.devices)-1].Name()
		if isNewFile {
			file, err := v.leases.Open(path)
			if err != nil {
				return err
			}
			if version, err := cache.LocalVersion(file); err != nil || version != shard.Version {
				return fmt.Errorf("shard %s has changed since it was indexed", path)
			}
			v.devices = append(v.devices, file)
		}
		v.places = append(v.places, erofs.Place{Device: len(v.devices) - 1, Offset: shard.Offset})
	}
	return nil
}

// imagePath returns where the image is cached, and its key. The path stays the same when shards
// change, so that the new image replaces the old.
func (v *Views) imagePath() (string, erofs.Key) {
	d := v.cfg.Dataset
	s := v.cfg.Settings
	cfg := d.Source.Config
	name := xxh3.New()
	fmt.Fprintln(name, s.Views, s.UID, s.GID, s.Umask, s.OnlyUser != nil, v.cfg.Tree.Only(), cfg.Label, cfg.Main, cfg.LastDot, cfg.Nested)
	for _, shard := range d.Shards {
		fmt.Fprintf(name, "%q", shard.Location)
	}
	key := xxh3.New()
	handle, _ := d.Index.Handle()
	fmt.Fprintln(key, name.Sum128(), os.Getuid(), xxh3.Hash128(handle.Catalog))
	for _, shard := range d.Shards {
		fmt.Fprintf(key, "%q %q %d\n", shard.Version, shard.Stem, shard.Offset)
	}
	file := fmt.Sprintf("%016x-%016x.erofs", xxh3.HashString(d.Source.Set.Dir.String()+"\x00erofs"), name.Sum64())
	return filepath.Join(dataset.IndexDir(cfg.CacheDir), file), key.Sum128().Bytes()
}

func (v *Views) openImage(ctx context.Context) error {
	path, key := v.imagePath()
	err := v.openCheckedImage(path, key)
	if err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // that keeps it from being pruned, if it works
		return nil
	}
	if errors.Is(err, erofs.ErrDamaged) {
		v.cfg.Log.Warn(fmt.Sprintf("the cached image %s is damaged, and is written again", path))
	}
	d := v.cfg.Dataset
	cfg := erofs.Config{
		Tree: v.cfg.Tree, Index: d.Index, Shards: v.places, Settings: v.cfg.Settings, ScratchDir: d.Source.Config.CacheDir,
	}
	for _, device := range v.devices {
		info, err := device.Stat()
		if err != nil {
			return err
		}
		cfg.DeviceSizes = append(cfg.DeviceSizes, info.Size())
	}
	err = erofs.Create(ctx, path, key, cfg)
	if err == nil {
		err = v.openCheckedImage(path, key)
	}
	if err != nil && !errors.Is(err, erofs.ErrUnfit) {
		return fmt.Errorf("cannot write its image: %w", err)
	}
	return err
}

// openCheckedImage takes the lease first, so that the image cannot change after the check.
func (v *Views) openCheckedImage(path string, key erofs.Key) error {
	file, err := v.leases.Open(path)
	if err != nil {
		return err
	}
	if err := erofs.Check(file, key); err != nil {
		v.leases.Drop(file)
		return err
	}
	v.image = file
	return nil
}

// A Base is the FUSE mount that the views lie on.
type Base struct {
	mountpoint.Mount
	Options mountpoint.Options

	// Invalidate has the kernel forget a name in the root. That also detaches what is mounted
	// on it, in every mount namespace.
	Invalidate func(name string)

	// Unmount is called if someone has unmounted a view that covers the root.
	Unmount func()
}

// Attach lays the views over a mount that is being served, and starts to guard them.
func (v *Views) Attach(base Base) error {
	image := mountpoint.Image{Metadata: v.image, Devices: v.devices, DirectIO: v.prefersDirectIO()}
	if err := base.AttachViews(image, v.cfg.Paths, base.Options); err != nil {
		return err
	}
	return v.startGuard(base)
}

// Resume guards the views that an earlier server has left, or takes them away if that cannot be
// done. It returns nil if there are none afterwards.
func Resume(cfg Config, base Base) *Views {
	if base.Views() == nil {
		return nil
	}
	v := &Views{cfg: cfg, leases: lease.NewSet(), stop: func() {}}
	err := v.openDevices()
	if err == nil {
		// The image may have been replaced, and then nobody can write to the one that is mounted.
		path, _ := v.imagePath()
		v.image, _ = v.leases.Open(path)
		err = v.startGuard(base)
	}
	if err != nil {
		v.takeAway(base, err.Error())
		v.Close()
		return nil
	}
	return v
}

// fitsTwice reports whether the page cache has room for each byte in its shard and in its mounted file.
func (v *Views) fitsTwice() bool {
	bytes, room := v.cfg.Cache.Fit()
	return bytes <= room
}

// prefersDirectIO reports whether the kernel should read past the shards' page cache, as it reads loose
// files. For large members that is faster than loading the shards, which caches each byte twice.
func (v *Views) prefersDirectIO() bool {
	const largeSample = 64 << 10
	total := v.cfg.Dataset.Index.Total()
	hasLargeSamples := total.Bytes >= largeSample*total.Samples
	return (hasLargeSamples || !v.fitsTwice()) && v.allowDirectIO()
}

// allowDirectIO reports whether every device can be read directly at a tar's 512-byte boundaries.
func (v *Views) allowDirectIO() bool {
	for _, device := range v.devices {
		var st unix.Statx_t
		err := unix.Statx(int(device.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &st)
		if err != nil || st.Dio_offset_align == 0 || st.Dio_offset_align > 512 || st.Dio_mem_align > 512 {
			return false
		}
	}
	return true
}

// IsServing reports whether the views are in place. It is false for nil.
func (v *Views) IsServing() bool { return v != nil && v.isServing.Load() }

// Close ends the guard, and gives up the leases. It leaves the views where they are.
func (v *Views) Close() {
	v.stop()
	v.running.Wait()
	v.leases.Close()
}
