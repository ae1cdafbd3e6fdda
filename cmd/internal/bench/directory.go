package bench

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// The kernel is asked for a page at a time, in bytes. An entry with a name of 13 to 20 takes entrySize.
	entrySize     = 40
	minListBuffer = 2048 // for the longest name that FUSE allows

	lengthAt = unsafe.Offsetof(unix.Dirent{}.Reclen)
	kindAt   = unsafe.Offsetof(unix.Dirent{}.Type)
	nameAt   = unsafe.Offsetof(unix.Dirent{}.Name)
)

// A directory is being read. os.File would ask for 8 KiB, whatever the page size.
type directory struct {
	fd        int
	buf, left []byte
	ended     bool
}

// read passes on up to n entries, less "." and "..". It looks ahead, so that the end needs no page of its own.
func (d *directory) read(n int64, found func(name []byte, kind byte) error) (entries int64, err error) {
	for {
		if len(d.left) == 0 {
			size, err := retried(func() (int, error) { return unix.Getdents(d.fd, d.buf) })
			d.ended = size <= 0
			if d.ended {
				return entries, err
			}
			d.left = d.buf[:size]
		}
		entry := d.left[:binary.NativeEndian.Uint16(d.left[lengthAt:])]
		name, _, _ := bytes.Cut(entry[nameAt:], []byte{0})
		if string(name) != "." && string(name) != ".." {
			if entries == n {
				return entries, nil
			}
			if err := found(name, entry[kindAt]); err != nil {
				return entries, err
			}
			entries++
		}
		d.left = d.left[len(entry):]
	}
}
