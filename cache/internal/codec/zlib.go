package codec

import (
	"encoding/binary"
	"io"
)

// A zlib stream (RFC 1950) is what TensorFlow writes for compression_type="ZLIB":
//
//	| method u8 | flags u8 | deflate blocks | Adler-32 u32, big-endian |
const (
	zlibMethod        = 0x78 // deflate with a window of 32 KiB
	zlibHasDictionary = 1 << 5
	zlibTrailerSize   = 4
)

func isZlibHeader(head []byte) bool {
	if len(head) < 2 || head[0] != zlibMethod || head[1]&zlibHasDictionary != 0 {
		return false
	}
	return binary.BigEndian.Uint16(head)%31 == 0
}

func skipZlibHeader(in io.Reader) error {
	var head [2]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return err
	}
	if !isZlibHeader(head[:]) {
		return errTrailing
	}
	return nil
}
