package shardset

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"slices"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"shardfs/cache"
)

// This file looks at the ends of a file where its name does not say what it is.

// A File is open for a few small reads.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

type localFile struct {
	*io.SectionReader
	io.Closer
}

func (r *resolver) open(l cache.Location) (File, error) {
	if !l.IsLocal() {
		return r.storage.Open(l)
	}
	info, err := os.Stat(l.Path())
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(l.Path())
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return localFile{io.NewSectionReader(file, 0, info.Size()), file}, nil
}

// isAbsent allows for servers that refuse a file which is not there.
func isAbsent(err error) bool {
	_, isLocal := errors.AsType[syscall.Errno](err)
	return errors.Is(err, fs.ErrNotExist) || !isLocal && errors.Is(err, fs.ErrPermission)
}

const tarBlock = 512

// fileEnds is the first block of a file, and if that starts a tar, its last two.
type fileEnds struct{ head, tail []byte }

func (r *resolver) readEnds(l cache.Location) (ends fileEnds, err error) {
	file, err := r.open(l)
	if err != nil {
		return ends, err
	}
	defer file.Close()
	ends.head, err = io.ReadAll(io.NewSectionReader(file, 0, min(file.Size(), tarBlock)))
	if err == nil && ends.startsTar() && file.Size() >= 2*tarBlock {
		ends.tail, err = io.ReadAll(io.NewSectionReader(file, file.Size()-2*tarBlock, 2*tarBlock))
	}
	return ends, err
}

// startsArchive reports false for a file that cannot be read.
func (r *resolver) startsArchive(l cache.Location) bool {
	ends, err := r.readEnds(l)
	return err == nil && ends.startsArchive()
}

// errUndecodable is for a file that starts as a compressed stream, and whose first block cannot be decompressed.
var errUndecodable = errors.New("its start cannot be decompressed")

// readContent returns the first block of a file, decompressed if the file is compressed. It sets no tail.
func (r *resolver) readContent(l cache.Location) (fileEnds, error) {
	file, err := r.open(l)
	if err != nil {
		return fileEnds{}, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.NewSectionReader(file, 0, min(file.Size(), tarBlock)))
	stored := fileEnds{head: head}
	if err != nil || !stored.isCompressed() || stored.startsTar() || stored.startsRecord() {
		return stored, err
	}
	const enough = 256 << 10 // for the largest block of zstd
	start := make([]byte, min(file.Size(), enough))
	_, err = io.ReadFull(io.NewSectionReader(file, 0, file.Size()), start)
	if err != nil {
		return fileEnds{}, err
	}
	decoder, err := newDecoder(start)
	if err != nil {
		return fileEnds{}, errUndecodable
	}
	defer decoder.Close()
	head, err = io.ReadAll(io.LimitReader(decoder, tarBlock))
	if err != nil && len(head) < tarBlock {
		return fileEnds{}, errUndecodable
	}
	return fileEnds{head: head}, nil
}

// newDecoder takes the start of a stream that begins with one of streamStarts.
func newDecoder(start []byte) (io.ReadCloser, error) {
	switch start[0] {
	case 0x1f:
		return gzip.NewReader(bytes.NewReader(start))
	case 0x78:
		return zlib.NewReader(bytes.NewReader(start))
	}
	const maxWindow = 128 << 20 // that of zstd --long
	decoder, err := zstd.NewReader(bytes.NewReader(start), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

func (e fileEnds) startsArchive() bool { return e.startsTar() || e.startsRecord() || e.isCompressed() }

func (e fileEnds) startsTar() bool {
	if len(e.head) < tarBlock || e.head[0] == 0 {
		return false
	}
	_, err := tar.NewReader(bytes.NewReader(e.head)).Next()
	return !errors.Is(err, tar.ErrHeader)
}

// endsTar reports whether the file ends in a tar's end marker.
func (e fileEnds) endsTar() bool { return bytes.Equal(e.tail, make([]byte, 2*tarBlock)) }

// startsRecord checks the masked CRC-32C that follows the size of a TFRecord's first record.
func (e fileEnds) startsRecord() bool {
	if len(e.head) < 12 {
		return false
	}
	sum := crc32.Checksum(e.head[:8], crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.Uint32(e.head[8:]) == bits.RotateLeft32(sum, -15)+0xa282ead8
}

// streamStarts are those of gzip, zstd, pzstd, and zlib at each level.
var streamStarts = []string{"\x1f\x8b\x08", "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18", "\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda"}

// otherStreamStarts are those of xz, bzip2 and lz4, which shardfs does not read.
var otherStreamStarts = []string{"\xfd7zXZ\x00", "BZh", "\x04\x22\x4d\x18"}

func (e fileEnds) isCompressed() bool { return e.startsWithAny(streamStarts) }

func (e fileEnds) startsWithAny(starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return bytes.HasPrefix(e.head, []byte(start)) })
}
