// Package extent is the arithmetic of byte ranges that the rest of the cache shares. It does no I/O.
//
// A source is a file, or the decoded content of a compressed shard. Sources go by number.
package extent

import "iter"

const (
	// BlockSize is the unit that is cached.
	BlockSize = 256 << 10

	// ChunkSize is the unit that is prefetched. It is also the size of a huge page.
	ChunkSize = 2 << 20
)

// An Extent is a range of bytes in one source.
type Extent struct {
	Source    int
	Off, Size int64
}

// End returns the offset after the last byte.
func (e Extent) End() int64 { return e.Off + e.Size }

// Contains reports whether all of other lies within e.
func (e Extent) Contains(other Extent) bool {
	return e.Source == other.Source && e.Off <= other.Off && other.End() <= e.End()
}

// Split yields the parts of e that lie between multiples of unit.
func (e Extent) Split(unit int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for off := e.Off; off < e.End(); {
			next := min(off-off%unit+unit, e.End())
			if !yield(Extent{e.Source, off, next - off}) {
				return
			}
			off = next
		}
	}
}
