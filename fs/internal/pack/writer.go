package pack

import (
	"context"
	"io"
	"runtime"
	"sync"
)

// pieceSize is how much of a tar is read and encoded at a time.
const pieceSize = 1 << 20

// A writer makes the bytes of shards. Only one goroutine may use it.
type writer struct {
	src    *source
	format *format
	spare  []*piece
	ahead  int // pieces that are made at once

	progress    func(done, total int64)
	done, total int64
}

type piece struct {
	tar, encoded []byte
	made         chan error
}

func newWriter(src *source, cfg Config) *writer {
	return &writer{
		src: src, format: formats[cfg.Compress], ahead: max(parallelFiles, 2*runtime.GOMAXPROCS(0)), progress: cfg.Progress,
	}
}

// expect starts the count of progress.
func (w *writer) expect(shards []*shard) {
	w.done = 0
	w.total = 0
	for _, s := range shards {
		if !s.kept {
			w.total += s.size
		}
	}
}

// write makes a shard's pieces in parallel, and writes them in order.
func (w *writer) write(ctx context.Context, s *shard, out io.Writer) error {
	var making sync.WaitGroup
	defer making.Wait()
	var queue []*piece
	tail := w.format.newTail()
	groups := s.groups
	at := int64(0)
	_, err := io.WriteString(out, w.format.head)
	for off := int64(0); err == nil && (off < s.size || len(queue) > 0); {
		if off < s.size && len(queue) < w.ahead {
			for len(groups) > 0 && at+groups[0].size() <= off {
				at += groups[0].size()
				groups = groups[1:]
			}
			p := w.take(min(pieceSize, s.size-off))
			from := position{off: off, groups: groups, groupsAt: at}
			making.Go(func() { p.made <- w.make(p, from) })
			queue = append(queue, p)
			off += pieceSize
			continue
		}
		p := queue[0]
		err = <-p.made
		if err == nil {
			tail.add(p.tar, p.encoded)
			_, err = out.Write(p.encoded)
		}
		queue = queue[1:]
		w.spare = append(w.spare, p)
		w.done += int64(len(p.tar))
		if w.progress != nil {
			w.progress(w.done, w.total)
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	if err == nil {
		_, err = out.Write(tail.bytes())
	}
	return err
}

func (w *writer) take(size int64) (p *piece) {
	n := len(w.spare) - 1
	if n >= 0 {
		p = w.spare[n]
		w.spare = w.spare[:n]
	} else {
		p = &piece{tar: make([]byte, pieceSize+1), made: make(chan error, 1)}
	}
	p.tar = p.tar[:size]
	return p
}

// A position is an offset in a tar, with the groups from the one that holds it on.
type position struct {
	off      int64
	groups   []group
	groupsAt int64 // the offset of the first
}

func (w *writer) make(p *piece, from position) error {
	err := fill(p.tar, from.off, from.groups, from.groupsAt, w.src)
	if err != nil || w.format.encode == nil {
		p.encoded = p.tar
		return err
	}
	p.encoded, err = w.format.encode(p.encoded[:0], p.tar)
	return err
}
