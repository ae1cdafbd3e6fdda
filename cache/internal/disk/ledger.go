package disk

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shardsDir   = "shards"
	datasetsDir = "datasets"
)

// A ledger is the locked record of how many bytes the segments may come to. It
// saves a survey for every new segment, and is never less than the truth.
type ledger struct {
	dir  string
	file *os.File
	used int64
}

var errBusy = errors.New("another shardfs keeps it locked")

func lockLedger(dir string, patience time.Duration) (*ledger, error) {
	if err := makePrivate(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "ledger")
	file, err := openOwn(path)
	if err != nil {
		return nil, err
	}
	l := &ledger{dir: dir, file: file}
	for deadline := time.Now().Add(patience); err == nil; time.Sleep(time.Millisecond) {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			err = l.read()
			break
		} else if errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline) {
			err = nil
		} else if errors.Is(err, unix.EWOULDBLOCK) {
			err = errBusy
		}
	}
	if err != nil {
		l.unlock()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

func (l *ledger) unlock() { l.file.Close() }

// makePrivate refuses a directory of another user, who could read our shards in
// it and plant others.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return err
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s belongs to another user", dir)
	case info.Mode().Perm() != 0o700:
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// openOwn opens a file of ours, in place of anything else that has its name.
func openOwn(path string) (*os.File, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		_ = os.Remove(path) // what stays in the way is reported below
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
}

var bootID = sync.OnceValue(func() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it a power cut goes unseen until a survey
	return id
})

// entry is valid for one boot only, since the ledger is never synced.
func entry(used int64) []byte {
	return fmt.Appendf(nil, "%020d %08x\n", used, crc32.ChecksumIEEE(fmt.Appendf(nil, "%s%d", bootID(), used)))
}

func (l *ledger) read() error {
	text := entry(0)
	n, _ := l.file.ReadAt(text, 0)
	if _, err := fmt.Sscanf(string(text[:n]), "%d", &l.used); err == nil && bytes.Equal(text[:n], entry(l.used)) {
		return nil
	}
	_, err := l.survey()
	return err
}

func (l *ledger) set(used int64) error {
	l.used = used
	_, err := l.file.WriteAt(entry(used), 0)
	return err
}
