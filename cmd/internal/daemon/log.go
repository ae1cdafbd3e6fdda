package daemon

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// maxLog is the size at which a log is rotated. The previous one is kept, with ".1" after its name.
const maxLog = 4 << 20

// NewLog makes an empty log, and keeps that of the mount that was there before.
func NewLog(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	_ = os.Rename(path, path+".1") // there may be none
	log, err := openLog(path, os.O_APPEND)
	if err != nil {
		return err
	}
	return log.Close()
}

func openLog(path string, flag int) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW|flag, 0o600)
}

// TrimLog bounds the log at path, which is standard error. Call it after each message. Both of a
// mount's processes hold that file open, so it is copied and truncated rather than renamed.
func TrimLog(path string) {
	info, err := os.Stderr.Stat()
	if err != nil || info.Size() < maxLog {
		return
	}
	old, err := openLog(path+".1", os.O_TRUNC)
	if err == nil {
		_, _ = io.Copy(old, io.NewSectionReader(os.Stderr, 0, info.Size())) // the bound matters more
		old.Close()
	}
	_ = os.Stderr.Truncate(0) // the next message tries again
}

// ReleaseCaller gives up the caller's directory, streams and descriptors, and sends standard
// error to a log, or if its path is empty nowhere.
func ReleaseCaller(logPath string) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	log := null
	if logPath != "" {
		log, err = openLog(logPath, os.O_APPEND)
		if err != nil {
			return err
		}
		defer log.Close()
	}
	closeInherited()
	err = os.Chdir("/")
	for fd, file := range []*os.File{null, null, log} {
		err = errors.Join(err, unix.Dup3(int(file.Fd()), fd, 0))
	}
	return err
}
