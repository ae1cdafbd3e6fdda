// Package keep holds small records in a file in memory that outlives the process, for
// the server that takes its place. Each change is one write within a page, so a kill
// leaves either the old record or the new one. The package does not know what records mean.
package keep

import (
	"encoding/binary"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A Kind says what a record is of.
type Kind uint8

// The kinds. 0 marks a free slot.
const (
	Node Kind = 1 + iota
	Epoch
	Prediction
	Shard
)

const slotSize = 128

// A Store is safe for concurrent use. One that is nil keeps nothing.
type Store struct {
	file *os.File

	mu    sync.Mutex
	free  []Slot
	slots Slot
	found map[Slot][]byte // what was there when it was opened, and is yet to be taken
}

// A Slot is the place of a record, from 1.
type Slot int64

// NewFile returns an empty file in memory.
func NewFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// ReadFile returns all of a file whose offset other processes share.
func ReadFile(file *os.File) ([]byte, error) { return io.ReadAll(io.NewSectionReader(file, 0, 1<<62)) }

// Open takes an empty file, or that of an earlier store.
func Open(file *os.File) (*Store, error) {
	data, err := ReadFile(file)
	s := &Store{file: file, found: map[Slot][]byte{}}
	for ; len(data) >= slotSize; data = data[slotSize:] {
		s.slots++
		if data[0] == 0 {
			s.free = append(s.free, s.slots)
		} else {
			s.found[s.slots] = data[:slotSize]
		}
	}
	return s, err
}

// Take returns, once, the records of a kind that an earlier store has left.
func Take[T any](s *Store, kind Kind) map[Slot]T {
	records := map[Slot]T{}
	if s == nil {
		return records
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot, data := range s.found {
		if Kind(data[0]) == kind {
			var record T
			_, _ = binary.Decode(data[1:], binary.NativeEndian, &record) // Put has encoded it
			records[slot] = record
			delete(s.found, slot)
		}
	}
	return records
}

// Put writes a record of fixed size over the one in a slot, or if that is 0 into a new one.
func (s *Store) Put(slot Slot, kind Kind, record any) Slot {
	if s == nil {
		return 0
	}
	data := [slotSize]byte{byte(kind)}
	if _, err := binary.Encode(data[1:], binary.NativeEndian, record); err != nil {
		panic(err) // its type is wrong
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot == 0 {
		slot = s.newSlot()
	}
	_, _ = s.file.WriteAt(data[:], int64(slot-1)*slotSize) // if memory is short, a later server lacks the record
	return slot
}

func (s *Store) newSlot() Slot {
	last := len(s.free) - 1
	if last < 0 {
		s.slots++
		return s.slots
	}
	slot := s.free[last]
	s.free = s.free[:last]
	return slot
}

// Drop frees a slot that Put has returned.
func (s *Store) Drop(slot Slot) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, _ = s.file.WriteAt([]byte{0}, int64(slot-1)*slotSize) // its page exists, so this cannot fail
		s.free = append(s.free, slot)
	}
}
