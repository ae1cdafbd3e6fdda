package cache

import (
	"cmp"
	"context"
	"io"

	"shardfs/cache/internal/codec"
)

// A Decoder yields the content of a compressed shard, and gives io.EOF only if
// all of it is sound.
type Decoder interface {
	io.ReadCloser

	// Map returns, after io.EOF, what it takes to read the content at any offset.
	Map() []byte
}

// Decoders decodes compressed shards for scans, within one bound on their memory. It is safe
// for concurrent use.
type Decoders struct{ budget *codec.Budget }

// NewDecoders takes the same bound as Config.Memory, and uses a part of it.
func NewDecoders(memory int64) *Decoders {
	return &Decoders{codec.NewBudget(decoderMemory(cmp.Or(memory, DefaultMemory())))}
}

// decoderMemory is the part of a memory bound that zstd decoders may take.
func decoderMemory(memory int64) int64 { return max(memory/4, 16<<20) }

// Decode returns nil if the size bytes of r are not gzip, zlib or zstd.
func (d *Decoders) Decode(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error) {
	scan, err := codec.NewScan(ctx, r, size, d.budget)
	if scan == nil {
		return nil, err
	}
	return scan, nil
}

// Close frees the memory of the decoders that are kept for reuse. Decode still works after it.
func (d *Decoders) Close() { d.budget.Trim() }
