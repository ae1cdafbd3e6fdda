package disk

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A record says which shards were mounted together. Its file's mtime is when
// they last were. It is read and written only with the ledger locked.
type record struct {
	Label string   `json:"label"`
	Size  int64    `json:"size"`
	Keys  []string `json:"keys"`

	Uncounted int `json:"uncounted,omitempty"` // of the keys

	path     string
	lastUsed time.Time
	inUse    bool
}

// A lease is a shared lock on a record, which keeps its shards from eviction.
// The kernel ends it if the mount dies.
type lease struct{ file *os.File }

func takeLease(cfg Config, keys []string) (*lease, error) {
	r := record{Label: cfg.Label}
	for i, key := range keys {
		if key == "" {
			continue
		}
		r.Keys = append(r.Keys, key)
		if cfg.Shards[i].Uncounted {
			r.Uncounted++
		} else {
			r.Size += cfg.Shards[i].Size
		}
	}
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cfg.Dir, datasetsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := openOwn(filepath.Join(dir, fmt.Sprintf("%.16x", sha256.Sum256(text))))
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(text, 0)
	err = errors.Join(err, file.Truncate(int64(len(text))), unix.Flock(int(file.Fd()), unix.LOCK_SH))
	if err != nil {
		file.Close()
		return nil, err
	}
	return &lease{file}, nil
}

// isVisible reports whether the lease's file still exists, so that other mounts can see it.
func (l *lease) isVisible() bool {
	var st unix.Stat_t
	return l != nil && unix.Fstat(int(l.file.Fd()), &st) == nil && st.Nlink > 0
}

func (l *lease) dropRecord() {
	if l.isVisible() && tryLock(l.file) == nil {
		_ = os.Remove(l.file.Name()) // at worst the shards are listed twice
	}
}

func (l *lease) end() error {
	if l == nil {
		return nil
	}
	return errors.Join(os.Chtimes(l.file.Name(), time.Time{}, time.Now()), l.file.Close())
}

// readRecord takes a file that is damaged for a record of no shards.
func readRecord(path string) record {
	r := record{path: path}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return r
	}
	r.lastUsed = info.ModTime()
	file, err := os.Open(path)
	if err != nil {
		return r
	}
	defer file.Close()
	r.inUse = errors.Is(tryLock(file), unix.EWOULDBLOCK)
	_ = json.NewDecoder(file).Decode(&r)
	return r
}
