// Package subset works out which samples some lists of keys stand for. It reads an index, and
// writes none: package build makes the subset's index from the Selection.
package subset

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"math/bits"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/file"
	"shardfs/index/internal/section"
)

// A Selection is some of the samples of an index.
type Selection struct {
	// Shards has a bit for each sample of each shard.
	Shards [][]byte

	// HasOthers is as in section.Choice.
	HasOthers bool
}

// None returns the selection that has no sample of a file.
func None(f *file.File) *Selection {
	s := &Selection{Shards: make([][]byte, len(f.Shards))}
	for i := range f.Shards {
		s.Shards[i] = make([]byte, (f.Shards[i].Samples+7)/8)
	}
	return s
}

// All returns the selection that has all of a file.
func All(f *file.File) *Selection {
	s := None(f)
	s.HasOthers = true
	for shard := range f.Shards {
		for sample := range f.Shards[shard].Samples {
			s.add(shard, sample)
		}
	}
	return s
}

func (s *Selection) add(shard int, sample uint64) { s.Shards[shard][sample/8] |= 1 << (sample % 8) }

func (s *Selection) has(shard int, sample uint64) bool {
	bitmap := s.Shards[shard]
	return sample/8 < uint64(len(bitmap)) && bitmap[sample/8]&(1<<(sample%8)) != 0
}

// Remove takes out the samples of another selection of the same file.
func (s *Selection) Remove(other *Selection) {
	for shard, bitmap := range s.Shards {
		for i := range bitmap {
			bitmap[i] &^= other.Shards[shard][i]
		}
	}
}

// Len returns the number of samples.
func (s *Selection) Len() (n int64) {
	for _, bitmap := range s.Shards {
		for _, b := range bitmap {
			n += int64(bits.OnesCount8(b))
		}
	}
	return n
}

// Choice returns the part of the selection that lies in one shard.
func (s *Selection) Choice(shard int) section.Choice {
	has := func(sample uint64) bool { return s.has(shard, sample) }
	return section.Choice{HasSample: has, HasOthers: s.HasOthers}
}

// Version returns the version of a shard's part of the subset, given that of its whole section.
func (s *Selection) Version(shard int, whole uint64) uint64 {
	return xxh3.HashSeed(s.Shards[shard], xxh3.HashString(fmt.Sprint(whole, s.HasOthers)))
}

// Hash is the same for equal selections.
func (s *Selection) Hash() (hash uint64) {
	for shard := range s.Shards {
		hash = xxh3.HashSeed(binary.LittleEndian.AppendUint64(nil, s.Version(shard, 0)), hash)
	}
	return hash
}

// Encode returns what Decode takes. The selection may be nil.
func (s *Selection) Encode() []byte {
	var out bytes.Buffer
	if s != nil {
		_ = gob.NewEncoder(&out).Encode(s) // neither the type nor the buffer can fail
	}
	return out.Bytes()
}

// Decode is the inverse of Encode.
func Decode(data []byte) (s *Selection, err error) {
	if len(data) > 0 {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&s)
	}
	return s, err
}
