package pack

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// parallelSyncs is how many shards may be on their way to the disk behind the one that
// is being written.
const parallelSyncs = 4

// writeAndIndex writes the shards that are not there yet, and their index. That is made
// by an ordinary scan of their files, which runs just behind the writer.
func writeAndIndex(ctx context.Context, out *output, shards []*shard, w *writer) error {
	var x *index.Index
	var tempFiles []*tempFile
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 + parallelSyncs)
	group.Go(func() (err error) {
		x, err = scan(ctx, out, shards, w.format.encode == nil)
		return err
	})
	group.Go(func() error {
		w.expect(shards)
		for _, s := range shards {
			if s.kept {
				s.written.reach(complete)
				continue
			}
			f, err := out.create(s.name)
			if err != nil {
				return err
			}
			tempFiles = append(tempFiles, f)
			f.progress = &s.written
			if err := w.write(ctx, s, f); err != nil {
				return err
			}
			if err := out.record(f); err != nil {
				return err
			}
			group.Go(func() error {
				err := f.commit()
				if err == nil {
					s.written.reach(complete)
				}
				return err
			})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		for _, f := range tempFiles {
			f.discard() // only now, or the scan would report its loss
		}
		return err
	}
	defer x.Close()
	if err := x.Export(out.path(shardset.IndexName)); err != nil {
		return out.unwritable(shardset.IndexName, err)
	}
	return nil
}

func scan(ctx context.Context, out *output, shards []*shard, plain bool) (*index.Index, error) {
	log := slog.New(slog.DiscardHandler)
	decoders := cache.NewDecoders(cache.MinMemory)
	defer decoders.Close()
	cfg := index.Config{
		Checksums: true, Log: log,
		Open: func(ctx context.Context, i int) (index.Reader, error) { return shards[i].open(ctx, out, plain) },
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
