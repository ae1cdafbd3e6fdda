package pack

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// syncAtOnce is how many shards may be on their way to the disk behind the one that
// is being written.
const syncAtOnce = 4

// writeAndIndex writes the shards that are not there yet, and then their index. Each
// is read back as soon as it is written, while the kernel still has it in memory.
func writeAndIndex(ctx context.Context, out *output, shards []*shard, w *writer) error {
	var x *index.Index
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 + syncAtOnce)
	group.Go(func() (err error) {
		x, err = readBack(ctx, out, shards)
		return err
	})
	group.Go(func() error {
		w.expect(shards)
		for _, s := range shards {
			if s.kept {
				close(s.written)
				continue
			}
			f, err := out.create(s.name)
			if err != nil {
				return err
			}
			if err := w.write(ctx, s, f); err != nil {
				f.discard()
				return err
			}
			group.Go(func() error {
				err := f.commit()
				if err == nil {
					close(s.written)
				}
				return err
			})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	defer x.Close()
	if err := x.Export(out.path(shardset.IndexName)); err != nil {
		return out.unwritable(shardset.IndexName, err)
	}
	return nil
}

func readBack(ctx context.Context, out *output, shards []*shard) (*index.Index, error) {
	log := slog.New(slog.DiscardHandler)
	storage := cache.NewStorage(cache.Access{}, log)
	defer storage.Close()
	decoders, err := cache.Open(ctx, storage, nil, cache.Config{Memory: cache.MinMemory})
	if err != nil {
		return nil, err
	}
	defer decoders.Close()
	cfg := index.Config{
		Checksums: true, Log: log,
		Open: func(ctx context.Context, i int) (index.Reader, error) { return shards[i].open(ctx, out) },
		Decode: func(ctx context.Context, r io.ReaderAt, size int64) (index.Decoder, error) {
			return decoders.Decode(ctx, r, size)
		},
		Judge: func(i int, found index.Summary) error {
			if found.Samples != shards[i].samples || found.Unfinished {
				return fmt.Errorf("it does not hold the %d samples that were written; remove it", shards[i].samples)
			}
			return nil
		},
	}
	for _, s := range shards {
		stem := s.name[:strings.LastIndex(s.name, ".tar")]
		cfg.Shards = append(cfg.Shards, index.Shard{Name: s.name, Stem: stem, Size: index.Unwritten, Location: out.path(s.name)})
	}
	return index.Open(ctx, cfg)
}

func (s *shard) open(ctx context.Context, out *output) (index.Reader, error) {
	select {
	case <-s.written:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	f, err := os.Open(out.path(s.name))
	if err != nil {
		return nil, cause(err)
	}
	if s.stored, err = f.Seek(0, io.SeekEnd); err != nil {
		f.Close()
		return nil, cause(err)
	}
	return struct {
		*io.SectionReader
		io.Closer
	}{io.NewSectionReader(f, 0, s.stored), f}, nil
}
