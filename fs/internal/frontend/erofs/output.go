package erofs

import (
	"io"
	"sync/atomic"
)

// segmentSize is how much of the image a writer takes at a time.
const segmentSize = 256 << 10

// An output is an image that several writers fill at once.
type output struct {
	file io.WriterAt
	end  atomic.Int64
}

// extend returns the start of some new blocks at the end.
func (o *output) extend(size int64) int64 {
	size = blocksFor(size) * blockSize
	return o.end.Add(size) - size
}

// A segment is the part of an output that one writer is filling. It turns many small writes into one.
type segment struct {
	out    *output
	buffer []byte // what has been reserved so far
	at     int64
	err    error
}

// reserve returns the start of some room. Less than a block starts at a nid, and lies within one block.
func (s *segment) reserve(size int64) int64 {
	if size > segmentSize/8 {
		return s.out.extend(size)
	}
	start := (int64(len(s.buffer)) + nidUnit - 1) / nidUnit * nidUnit
	if start%blockSize+size > blockSize {
		start = blocksFor(start) * blockSize
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 0, segmentSize)
		s.at = s.out.extend(segmentSize)
	} else if start+size > segmentSize {
		s.flush()
		s.at = s.out.extend(segmentSize)
		start = 0
	}
	s.buffer = s.buffer[:start+size]
	return s.at + start
}

// put fills room that was reserved, however long ago.
func (s *segment) put(data []byte, at int64) {
	if s.at <= at && at < s.at+int64(len(s.buffer)) {
		copy(s.buffer[at-s.at:], data)
	} else if s.err == nil {
		_, s.err = s.out.file.WriteAt(data, at)
	}
}

func (s *segment) flush() {
	if s.err == nil {
		_, s.err = s.out.file.WriteAt(s.buffer, s.at)
	}
	clear(s.buffer)
	s.buffer = s.buffer[:0]
}
