package pack

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"shardfs/fs/internal/osutil"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/shardset"
)

// An output is the directory that is packed into. A file gets its name there only
// once all of it is on the disk.
type output struct {
	name string
	dir  *os.File
}

const tempSuffix = ".shardfs.tmp"

func openOutput(name string) (*output, error) {
	if shardset.IsURL(name) {
		return nil, errors.New("pack writes to a local directory; upload that afterwards")
	}
	o := &output{name: name}
	err := os.MkdirAll(name, 0o777)
	if err == nil {
		o.dir, err = os.Open(name)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s for the shards: %w", name, osutil.Cause(err))
	}
	// Some network filesystems have no locks. There it goes on without one.
	if errors.Is(unix.Flock(int(o.dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		o.close()
		return nil, fmt.Errorf("another shardfs pack is writing to %s; wait for it", name)
	}
	return o, nil
}

func (o *output) close() { o.dir.Close() }

func (o *output) path(name string) string { return below(o.name, name) }

func (o *output) tempPath(name string) string { return o.path("." + name + tempSuffix) }

func (o *output) unwritable(name string, err error) error {
	remedy := "put that right"
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		remedy = "make room"
	}
	return fmt.Errorf("cannot write %s: %w; %s", o.path(name), osutil.Cause(err), remedy)
}

func (o *output) remove(names ...string) error {
	for _, name := range names {
		err := os.Remove(o.path(name))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("cannot remove %s: %w", o.path(name), osutil.Cause(err))
		}
	}
	return o.sync()
}

// sync makes the renames and removals so far survive a crash.
func (o *output) sync() error {
	err := o.dir.Sync()
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return o.unwritable("", err)
	}
	return nil
}

// finish lets the dataset be mounted.
func (o *output) finish() error {
	if err := o.sync(); err != nil {
		return err
	}
	return o.remove(shardset.UnfinishedName)
}

func (o *output) writeFile(name string, data []byte) error {
	f, err := o.create(name)
	if err != nil {
		return err
	}
	defer f.discard()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.commit()
}

// A tempFile is a file that has a hidden name until it is committed.
type tempFile struct {
	out  *output
	name string
	file *os.File

	size, flushed int64
	sum           uint32
	progress      *writeProgress // if set, is told the size
}

func (o *output) create(name string) (*tempFile, error) {
	f, err := os.OpenFile(o.tempPath(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return nil, o.unwritable(name, err)
	}
	return &tempFile{out: o, name: name, file: f}, nil
}

// flushEvery is how much is written before its writeback is started.
const flushEvery = 8 << 20

func (d *tempFile) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	if err != nil {
		return n, d.out.unwritable(d.name, err)
	}
	d.sum = crc32.Update(d.sum, castagnoli, p)
	d.size += int64(n)
	if d.progress != nil {
		d.progress.reach(d.size)
	}
	if d.size-d.flushed >= flushEvery {
		// commit reports what fails
		_ = unix.SyncFileRange(int(d.file.Fd()), d.flushed, d.size-d.flushed, unix.SYNC_FILE_RANGE_WRITE)
		d.flushed = d.size
	}
	return n, nil
}

func (d *tempFile) commit() error {
	err := d.file.Sync()
	if err == nil {
		err = d.file.Close()
	}
	if err == nil {
		err = os.Rename(d.file.Name(), d.out.path(d.name))
	}
	if err != nil {
		return d.out.unwritable(d.name, err)
	}
	return nil
}

// discard removes the file, unless it has been committed.
func (d *tempFile) discard() {
	d.file.Close()
	_ = os.Remove(d.file.Name()) // if this fails, the next run removes it
}
