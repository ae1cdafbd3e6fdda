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

// A ledger is the locked file that says how many bytes all segments take once they are full.
// With it, a new segment needs no survey of the directory. It may be too high, but never too low.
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
	err = awaitLock(file, patience)
	if err == nil {
		err = l.read()
	}
	if err != nil {
		l.unlock()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

func tryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// awaitLock polls, because a blocking flock cannot time out.
func awaitLock(file *os.File, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for {
		if err := tryLock(file); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if !time.Now().Before(deadline) {
			return errBusy
		}
		time.Sleep(time.Millisecond)
	}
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
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		_ = os.Remove(path) // what stays in the way is reported below
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
}

var bootID = sync.OnceValue(func() []byte {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it a power cut goes unseen until a survey
	return id
})

// entry returns the text of a ledger. Its checksum covers the boot ID, because the ledger
// is never synced and so cannot be trusted after a reboot.
func entry(used int64) []byte {
	return fmt.Appendf(nil, "%020d %08x\n", used, crc32.ChecksumIEEE(fmt.Appendf(nil, "%s%d", bootID(), used)))
}

func (l *ledger) read() error {
	text := entry(0)
	n, _ := l.file.ReadAt(text, 0)
	_, err := fmt.Sscanf(string(text[:n]), "%d", &l.used)
	if err == nil && bytes.Equal(text[:n], entry(l.used)) {
		return nil
	}
	_, err = l.survey()
	return err
}

func (l *ledger) set(used int64) error {
	l.used = used
	_, err := l.file.WriteAt(entry(used), 0)
	return err
}
