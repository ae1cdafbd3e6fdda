package erofs

// This file keeps an image in a file for later mounts. The kernel trusts every byte of an image,
// so ours starts with a header that shows whether it is current and whole:
//
//	0   the magic, which has the version of this package's layout
//	16  the key, which the caller makes from all that the image depends on
//	32  the size of the file
//	40  a checksum of all bytes from the superblock on

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

const headerMagic = "shardfs erofs 1\n"

// A Key is a hash of all that an image depends on.
type Key = [16]byte

// Create writes an image, and then gives it a path. A mount of the one that had the path is not disturbed.
func Create(ctx context.Context, path string, key Key, cfg Config) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // it is gone if all went well
	err = errors.Join(writeWithHeader(ctx, file, key, cfg), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func writeWithHeader(ctx context.Context, file *os.File, key Key, cfg Config) error {
	size, err := write(ctx, file, cfg)
	if err != nil {
		return err
	}
	if err := file.Truncate(size); err != nil {
		return err
	}
	sum, err := checksum(file, size)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(le.AppendUint64(headerStart(key, size), sum), 0)
	return err
}

func headerStart(key Key, size int64) []byte {
	return le.AppendUint64(append([]byte(headerMagic), key[:]...), uint64(size))
}

// ErrStale and ErrDamaged are the results of Check for an image that must be written again.
var (
	ErrStale   = errors.New("it is of other shards or settings")
	ErrDamaged = errors.New("it is damaged")
)

// Check reads all of an image, and returns nil if it is whole and has the given key.
func Check(file *os.File, key Key) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	start := headerStart(key, info.Size())
	header := make([]byte, len(start)+8)
	if _, err := file.ReadAt(header, 0); err != nil {
		return ErrDamaged
	}
	if !bytes.HasPrefix(header, start[:len(headerMagic)+len(key)]) {
		return ErrStale
	}
	sum, err := checksum(file, info.Size())
	if err != nil || !bytes.Equal(header, le.AppendUint64(start, sum)) {
		return ErrDamaged
	}
	return nil
}

// checksum is the hash of the hashes of an image's pieces, so that all cores can work on it.
func checksum(file io.ReaderAt, size int64) (uint64, error) {
	const pieceSize = 16 << 20
	sums := make([]byte, 8*((size+pieceSize-1)/pieceSize))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i := range int64(len(sums) / 8) {
		group.Go(func() error {
			start := max(i*pieceSize, superblockAt)
			piece := io.NewSectionReader(file, start, min((i+1)*pieceSize, size)-start)
			hash := xxh3.New()
			_, err := io.CopyBuffer(hash, piece, make([]byte, segmentSize))
			le.PutUint64(sums[8*i:], hash.Sum64())
			return err
		})
	}
	err := group.Wait()
	return xxh3.Hash(sums), err
}
