package reader

// This file reads the members whose bytes are not stored as they are shown.

import (
	"errors"

	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/section"
	"shardfs/index/internal/tree"
)

func (r *Reader) readSparse(n tree.Node, p []byte, off int64, fetch ReadFunc) error {
	var runs []section.Run
	err := r.index.Do(func(t *tree.Tree) {
		s, row := t.Member(n)
		runs = s.SparseRuns(row, off, off+int64(len(p)))
	})
	if err == nil && off == 0 {
		err = r.readData(n, nil, 0, fetch) // checks the headers, which hold the list of runs
	}
	clear(p)
	if err != nil || len(runs) == 0 {
		return err
	}
	start := runs[0].StoredOffset
	last := runs[len(runs)-1]
	buf := takeBuffer(last.StoredOffset + last.Size - start)
	defer buffers.Put(buf)
	if err := r.readData(n, *buf, start, fetch); err != nil {
		return err
	}
	for _, run := range runs {
		copy(p[run.Offset-off:][:run.Size], (*buf)[run.StoredOffset-start:])
	}
	return nil
}

type generatedMember struct {
	node tree.Node
	data []byte
}

// readGenerated makes a member's bytes anew, which keeps them out of the index. A member
// that takes several reads is held until the last of them.
func (r *Reader) readGenerated(n tree.Node, p []byte, off, size int64, fetch ReadFunc) error {
	slot := &r.generated[n%tree.Node(len(r.generated))]
	member := slot.Load()
	if member == nil || member.node != n {
		input, err := r.readInput(n, fetch)
		if err != nil {
			return err
		}
		shardFormat := registry.ByNumber(r.index.File().Shards[n.Shard()].Format)
		member = &generatedMember{n, shardFormat.Generate(input)}
		if int64(len(member.data)) != size {
			return r.wrapError(n, off, errors.New("its record does not give what was indexed; run shardfs index and mount again"))
		}
	}
	copied := copy(p, member.data[off:])
	if off+int64(copied) < size {
		slot.Store(member)
	} else {
		slot.CompareAndSwap(member, nil)
	}
	return nil
}

// readInput returns the stored bytes that a member is generated from.
func (r *Reader) readInput(n tree.Node, fetch ReadFunc) ([]byte, error) {
	var runs []section.Run
	var size int64
	err := r.index.Do(func(t *tree.Tree) {
		s, row := t.Member(n)
		runs, size = s.InputRuns(row)
	})
	if err != nil {
		return nil, err
	}
	input := make([]byte, size)
	for _, run := range runs {
		if err := r.readData(n, input[run.Offset:][:run.Size], run.StoredOffset, fetch); err != nil {
			return nil, err
		}
	}
	return input, nil
}
