package kernelpath

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/index"
)

// holdTime is how long a writer is held up for the files that are still open in the views. The
// kernel would let it go on after 45 seconds.
const holdTime = 5 * time.Second

const leaseCheck = 10 * time.Second

func (v *Views) startGuard(base Base) error {
	paths := base.Views()
	if paths == nil {
		return fmt.Errorf("the views on %s are not in the mount table", base.Point)
	}
	ended, err := newWatcher()
	if err != nil {
		return err
	}
	// Every watch gets IN_UNMOUNT when its filesystem has lost its last user. The other event never comes.
	if err := ended.add(paths[0], unix.IN_DELETE_SELF); err != nil {
		ended.close()
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	v.stop = stop
	v.isServing.Store(true)
	v.running.Go(func() {
		defer ended.close()
		v.guard(ctx, base, ended.events)
	})
	return nil
}

// guard runs until the views are gone, and then gives up the leases.
func (v *Views) guard(ctx context.Context, base Base, ended <-chan struct{}) {
	helpersCtx, stopHelpers := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	mismatch := make(chan error, 1)
	helpers.Go(func() { v.warmWhenRead(helpersCtx, mismatch) })
	defer func() {
		stopHelpers()
		helpers.Wait()
		v.leases.Close()
	}()

	// A missed signal would mean wrong bytes, so the leases are looked at now and then as well.
	tick := time.Tick(leaseCheck)
	why := ""
	for why == "" {
		select {
		case <-v.leases.Signalled():
			why = v.describeWriter()
		case <-tick:
			why = v.describeWriter()
		case err := <-mismatch:
			why = err.Error()
		case <-ended:
			v.isServing.Store(false)
			v.afterUnmount(ctx, base)
			return
		case <-ctx.Done():
			return
		}
	}
	stopHelpers()
	v.takeAway(base, why)
	select {
	case <-ended:
	case <-ctx.Done():
	case <-time.After(holdTime):
		v.cfg.Log.Error("some process still has a file, its working directory or a mount in the kernel's views, " +
			"and may read wrong bytes there; restart it")
	}
}

func (v *Views) describeWriter() string {
	if path := v.leases.Broken(); path != "" {
		return path + " is being opened for writing"
	}
	return ""
}

// takeAway leaves later opens to FUSE.
func (v *Views) takeAway(base Base, why string) {
	err := base.DetachViews()
	for _, name := range v.cfg.Views {
		base.Invalidate(name)
	}
	if err != nil && base.Views() != nil {
		v.cfg.Log.Error(fmt.Sprintf("%s, but the kernel's views cannot be taken away (%v), so reads may give wrong bytes; unmount now", why, err))
		return
	}
	v.isServing.Store(false) // not before, since status would then promise checks that reads do not get yet
	v.cfg.Log.Warn(why + "; the kernel's views are taken away, and the daemon serves and checks all reads until you mount again")
}

// afterUnmount is for views that someone else has removed. Where one covered the root, that was
// meant for the whole mount. The pause lets shardfs unmount finish its work by itself.
func (v *Views) afterUnmount(ctx context.Context, base Base) {
	select {
	case <-time.After(time.Second / 2):
	case <-ctx.Done():
		return
	}
	if v.cfg.Views == nil {
		base.Unmount()
	} else {
		v.cfg.Log.Info("the kernel's views have been unmounted, so the daemon serves all reads")
	}
}

// verify reads every member that has a checksum in the index, which the kernel's reads cannot check.
func (v *Views) verify(ctx context.Context) error {
	x := v.cfg.Dataset.Index
	if x.Borrowed() == 0 {
		return nil
	}
	read := func(e index.Extent, p []byte, off int64) error {
		place := v.places[e.Shard]
		_, err := v.devices[place.Device].ReadAt(p, place.Offset+off)
		return err
	}
	buffer := make([]byte, 1<<20)
	for member := range x.Members() {
		for off, n := int64(0), len(buffer); n == len(buffer) && ctx.Err() == nil; off += int64(n) {
			var err error
			n, err = x.Read(member, buffer, off, read)
			if err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil
}

// A watcher is an inotify instance whose events need not be told apart.
type watcher struct {
	fd     int
	file   *os.File
	events chan struct{}
}

func newWatcher() (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot use inotify (see fs.inotify.max_user_instances): %w", err)
	}
	w := &watcher{fd, os.NewFile(uintptr(fd), "inotify"), make(chan struct{}, 1)}
	go func() {
		buffer := make([]byte, 4096)
		for {
			if _, err := w.file.Read(buffer); err != nil {
				return // it has been closed
			}
			select {
			case w.events <- struct{}{}:
			default:
			}
		}
	}()
	return w, nil
}

func (w *watcher) add(path string, events uint32) error {
	_, err := unix.InotifyAddWatch(w.fd, path, events)
	return os.NewSyscallError("inotify_add_watch", err)
}

func (w *watcher) close() { w.file.Close() }
