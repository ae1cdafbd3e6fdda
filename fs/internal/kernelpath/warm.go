package kernelpath

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/osutil"
)

// The daemon sees no reads of the views. But EROFS reads the shards as any program does, and inotify reports that.
const (
	// A loader is taken to be at work once the shards have been read at loaderReads different
	// moments, with less than loaderPause between. One cat must not load a dataset.
	loaderReads = 8
	loaderPause = 250 * time.Millisecond
	readMoment  = time.Millisecond

	// maxWatched bounds the shards that are watched. They stand for the rest.
	maxWatched = 1024

	// warmRest comes after each pass, since reads of shards that are warm look the same.
	warmRest = time.Minute
)

// warmWhenRead loads the shards into the page cache whenever a loader is reading them and they fit.
// After the first pass it verifies them, and sends any error.
func (v *Views) warmWhenRead(ctx context.Context, mismatch chan<- error) {
	isVerified := false
	for v.awaitLoader(ctx) {
		if v.fitsTwice() {
			v.warmImage()
			if !v.prefersDirectIO() {
				v.cfg.Cache.Warm(ctx)
			}
			if !isVerified {
				isVerified = true
				if err := v.verify(ctx); err != nil {
					mismatch <- err
					return
				}
			}
		}
		select {
		case <-time.After(warmRest):
		case <-ctx.Done():
		}
	}
}

// awaitLoader reports false if ctx ends first, or the shards cannot be watched.
func (v *Views) awaitLoader(ctx context.Context) bool {
	w, err := newWatcher()
	if err != nil {
		v.cfg.Log.Warn(fmt.Sprintf("cold shards are not loaded in the background: %v", err))
		return false
	}
	defer w.close()
	step := len(v.devices)/maxWatched + 1
	for i := 0; i < len(v.devices); i += step {
		_ = w.add(osutil.DescriptorPath(v.devices[i].Fd()), unix.IN_ACCESS) // the others will do
	}
	var previous time.Time
	for reads := 0; reads < loaderReads; reads++ {
		select {
		case <-w.events:
		case <-ctx.Done():
			return false
		}
		if time.Since(previous) > loaderPause {
			reads = 0
		}
		previous = time.Now()
		time.Sleep(readMoment)
	}
	return true
}

// warmImage comes first, since a cold inode costs a reader as much as its data does.
func (v *Views) warmImage() {
	if v.image == nil {
		return
	}
	info, err := v.image.Stat()
	const step = 128 << 10 // the kernel may cut a larger request down to this
	for at := int64(0); err == nil && at < info.Size(); at += step {
		err = unix.Fadvise(int(v.image.Fd()), at, step, unix.FADV_WILLNEED)
	}
}
