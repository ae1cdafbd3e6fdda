package index

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// Scanning a remote shard means fetching it, so this file sees to it that no
// shard is scanned twice: not after an interruption, and not by two mounts at once.

// unscanned returns how many remote shards have no donor, and their bytes.
func (b *build) unscanned() (shards int, bytes int64) {
	for i, s := range b.cfg.Shards {
		if s.Remote && !b.donors[i].found() {
			shards, bytes = shards+1, bytes+s.Size
		}
	}
	return shards, bytes
}

// announce says what the scan will cost.
func (b *build) announce() {
	shards, bytes := b.unscanned()
	if shards == 0 {
		return
	}
	text := fmt.Sprintf("reading %s to index %d of %d shards", humanize.IBytes(uint64(bytes)), shards, len(b.donors))
	if !b.cfg.Checksums {
		text += "; to spare every machine this, run shardfs index once and put shardfs.index beside the shards"
	}
	b.cfg.Log.Info(text)
}

// awaitTurn waits until no other process scans shards of this directory. Where
// there can be no lock, each scans for itself.
func (s store) awaitTurn(ctx context.Context, cfg *Config) (release func(), err error) {
	if s == "" || os.MkdirAll(string(s), 0o700) != nil {
		return func() {}, nil
	}
	family, _, _ := strings.Cut(filepath.Base(s.path(cfg)), "-")
	lock, err := os.OpenFile(filepath.Join(string(s), family+lockSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return func() {}, nil
	}
	for said := false; errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); said = true {
		if !said {
			cfg.Log.Info("waiting for another shardfs that is indexing shards of the same directory")
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			lock.Close()
			return nil, ctx.Err()
		}
	}
	return func() { lock.Close() }, nil
}

// A part is an index file of one shard with no merged tables. It stands in the
// store from the end of that shard's scan until the whole index does.
func (s store) partPath(version uint64) string {
	return filepath.Join(string(s), fmt.Sprintf("%016x%s", version, partSuffix))
}

// savePart ignores errors: a part that is cut short is refused when it is opened.
func (s store) savePart(section []byte, info shardInfo) {
	if s == "" {
		return
	}
	info.section.off = uint64(len(magic))
	c := catalog{shards: []shardInfo{info}}
	path := s.partPath(info.version)
	_ = os.Remove(path) // someone may have the old one mapped
	_ = os.WriteFile(path, append(append([]byte(magic), section...), appendFooter(c.encode())...), 0o600)
}

// adoptParts finds donors among the parts. It keeps none of them mapped: there
// may be more than a process may map.
func (b *build) adoptParts(s store) {
	for i, shard := range b.cfg.Shards {
		if s == "" || !shard.Remote || b.donors[i].file != nil {
			continue
		}
		if f := b.openPart(s, i); f != nil {
			b.donors[i].inPart = true
			f.close()
		}
	}
}

func (b *build) openPart(s store, i int) *file {
	f, err := openFile(s.partPath(b.donors[i].version))
	if err != nil {
		return nil
	}
	if len(f.shards) != 1 || !b.accepts(f, 0, i) {
		f.close()
		return nil
	}
	return f
}

func (b *build) removeParts(s store) {
	for i, shard := range b.cfg.Shards {
		if s != "" && shard.Remote {
			_ = os.Remove(s.partPath(b.donors[i].version)) // most shards have none
		}
	}
}

// FetchPortable maps a portable index that is not on this machine. It reads
// content only if cacheDir has no copy of that version.
func FetchPortable(location, version string, content io.Reader, cacheDir string, log *slog.Logger) (*Portable, error) {
	s := store(cacheDir)
	path := filepath.Join(cacheDir, fmt.Sprintf("%016x-%016x%s", xxh3.HashString(location), xxh3.HashString(version), copySuffix))
	f := s.load(path)
	if f == nil {
		out, err := s.create(path, log)
		if err != nil {
			return nil, err
		}
		defer out.close()
		if _, err := io.Copy(out, content); err != nil {
			return nil, err
		}
		if f, err = out.finish(); err != nil {
			return nil, err
		}
	}
	if f.path = location; s != "" {
		f.copyPath = path
	}
	return asPortable(f)
}

// discardCopy is for a file that has proved damaged. If it is a copy, the damage
// may be ours, and the next mount should fetch it again.
func (f *file) discardCopy() {
	if f.copyPath != "" {
		_ = os.Remove(f.copyPath) // it may be gone already
	}
}
