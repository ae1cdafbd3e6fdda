package scan

import (
	"context"
	"errors"
	"io"

	"shardfs/index/internal/format"
	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/source"
	"shardfs/index/internal/window"
)

// reportEvery is how many bytes pass between reports of progress.
const reportEvery = 8 << 20

// An input is an open shard. It reports progress, and remembers a read that failed, so that
// such a failure is not taken for damage to the shard.
type input struct {
	ctx      context.Context
	reader   source.Reader
	size     int64
	progress *source.Progress
	reported int64
	failure  error
}

// openInput opens shard i. If uncached is set, it first drops what is cached of the shard.
func openInput(ctx context.Context, set source.Set, i int, uncached bool, progress *source.Progress) (*input, error) {
	r, err := set.Open(ctx, i)
	if err != nil {
		return nil, err
	}
	cached, ok := r.(interface{ Forget() })
	if ok && uncached {
		cached.Forget()
	}
	size := set.Shards[i].Size
	if size == source.Unwritten {
		size = r.(interface{ Size() int64 }).Size()
	}
	return &input{ctx: ctx, reader: r, size: size, progress: progress}, nil
}

func (in *input) ReadAt(p []byte, off int64) (n int, err error) {
	if off-in.reported >= reportEvery {
		in.report(off)
	}
	err = in.ctx.Err()
	if err == nil {
		n, err = in.reader.ReadAt(p, off)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		in.failure = err
	}
	return n, err
}

func (in *input) report(off int64) {
	in.progress.Advance(off - in.reported)
	in.reported = off
}

// decoder returns nil unless the shard is compressed. The window is on the input itself.
func (in *input) decoder(set source.Set, raw *window.Window) (source.Decoder, error) {
	head, err := raw.Read(0, format.HeadSize, probeSize)
	// A shard may start with the bytes of a compressed stream by chance, so formats are asked first.
	if err != nil || set.Decode == nil || registry.Recognises(head) {
		return nil, err
	}
	return set.Decode(in.ctx, in, in.size)
}

// Reread opens shard i past any cache, and calls use with its decoded content. It does not
// call use if the shard cannot be decoded. The error is that of a read that failed.
func Reread(ctx context.Context, set source.Set, i int, use func(content *window.Window)) error {
	in, err := openInput(ctx, set, i, true, new(source.Progress))
	if err != nil {
		return err
	}
	defer in.reader.Close()
	raw := window.OnFile(in, in.size)
	decoder, err := in.decoder(set, raw)
	if decoder != nil {
		defer decoder.Close()
		use(window.OnStream(&stickyReader{r: decoder}))
	} else if err == nil {
		use(raw)
	}
	return in.failure
}

// A stickyReader keeps returning its first error. A decoder might read on after one.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}
