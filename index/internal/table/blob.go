// Package table stores rows of integers, text and hash tables in a form that is read in
// place from a memory mapping. It owns the packing and the checksums, and knows
// nothing of what the rows mean.
package table

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/zeebo/xxh3"
)

// A blob is a payload followed by one checksum for each page of it:
//
//	| page 0 | page 1 | ... | page n-1 | sum 0 | sum 1 | ... | sum n-1 |
//
// Pages are small enough to be checked on every use, so damage is found even
// when it happens under a live mapping. A sum starts from the blob's ID plus
// the page's number, so an intact page from anywhere else fails too.
const (
	pageSize = 256
	sumSize  = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

const errOutsideBlob Damage = "a reference points outside its section"

// A Blob gives checked access to what a Builder wrote.
type Blob struct {
	payload []byte
	sums    []byte
	id      uint64
	trusted bool
}

// Open wraps the bytes and ID that Builder.Finish returned. It reads nothing.
func Open(data []byte, id uint64) *Blob {
	end := len(data) / (pageSize + sumSize) * pageSize
	return &Blob{payload: data[:end], sums: data[end:], id: id}
}

// Verified checks the whole blob and returns a view of it that checks nothing
// more, for bulk work that follows at once.
func (b *Blob) Verified() *Blob {
	b.bytes(0, uint64(len(b.payload)))
	return b.Trusted()
}

// Trusted is Verified for a blob that has just been verified.
func (b *Blob) Trusted() *Blob { return &Blob{payload: b.payload, trusted: true} }

// bytes returns payload[off:off+n] after checking the pages that it touches.
func (b *Blob) bytes(off, n uint64) []byte {
	size := uint64(len(b.payload))
	Require(off <= size && n <= size-off, errOutsideBlob)
	if !b.trusted {
		for page := off / pageSize; page*pageSize < off+n; page++ {
			if pageSum(b.payload, b.id, page) != binary.LittleEndian.Uint32(b.sums[page*sumSize:]) {
				panic(ErrChecksum)
			}
		}
	}
	return b.payload[off : off+n]
}

func pageSum(payload []byte, id, page uint64) uint32 {
	return crc32.Update(uint32(id+page), castagnoli, payload[page*pageSize:][:pageSize])
}

// seal fills in the checksums of a payload of whole pages, and returns its ID.
func seal(payload, sums []byte) (id uint64) {
	id = xxh3.Hash(payload)
	for page := range uint64(len(payload) / pageSize) {
		binary.LittleEndian.PutUint32(sums[page*sumSize:], pageSum(payload, id, page))
	}
	return id
}
