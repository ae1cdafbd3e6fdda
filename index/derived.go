package index

// This file reads the members whose bytes are not stored as they are shown.

import (
	"errors"
	"sort"

	"shardfs/index/internal/tfrecord"
)

// A run is a stretch of a sparse member that is stored, or of a record that its
// JSON is made from.
type run struct{ at, size, storedAt int64 }

func (s *section) run(i uint64) run {
	row := s.runs.Row(i)
	return run{int64(row.Get(0)), int64(row.Get(1)), int64(row.Get(2))}
}

func (x *Index) readSparse(n Node, p []byte, off int64, read ReadFunc) error {
	var runs []run // cut to what p covers
	err := x.read(func(f *file) {
		s, end := f.section(n.shard()), off+int64(len(p))
		row := s.members.Row(n.number())
		first, count := row.Get(colFirstRun), int(row.Get(colRuns))
		runs = nil
		for i := sort.Search(count, func(i int) bool { r := s.run(first + uint64(i)); return r.at+r.size > off }); i < count; i++ {
			r := s.run(first + uint64(i))
			if r.at >= end {
				break
			}
			from := max(r.at, off)
			runs = append(runs, run{from, min(r.at+r.size, end) - from, r.storedAt + from - r.at})
		}
	})
	if err == nil && off == 0 {
		err = x.readStored(n, nil, 0, read) // the map is among its headers
	}
	if clear(p); err != nil || len(runs) == 0 {
		return err
	}
	start, last := runs[0].storedAt, runs[len(runs)-1]
	buf := takeScratch(last.storedAt + last.size - start)
	defer scratch.Put(buf)
	if err := x.readStored(n, *buf, start, read); err != nil {
		return err
	}
	for _, r := range runs {
		copy(p[r.at-off:][:r.size], (*buf)[r.storedAt-start:])
	}
	return nil
}

// A rendering is the JSON of a record.
type rendering struct {
	node Node
	json []byte
}

// readRendered makes a record's JSON anew, which keeps it out of the index. One
// that takes several reads is held until the last of them.
func (x *Index) readRendered(n Node, p []byte, off, size int64, read ReadFunc) error {
	slot := &x.rendered[n%Node(len(x.rendered))]
	r := slot.Load()
	if r == nil || r.node != n {
		rest, err := x.readRuns(n, read)
		if err != nil {
			return err
		}
		example, _ := tfrecord.ParseRest(rest)
		if r = (&rendering{n, example.JSON()}); int64(len(r.json)) != size {
			return x.failed(n, off, errors.New("its record does not give what was indexed; run shardfs index and mount again"))
		}
	}
	if off+int64(copy(p, r.json[off:])) < size {
		slot.Store(r)
	} else {
		slot.CompareAndSwap(r, nil)
	}
	return nil
}

func (x *Index) readRuns(n Node, read ReadFunc) (joined []byte, err error) {
	var runs []run
	err = x.read(func(f *file) {
		s := f.section(n.shard())
		row := s.members.Row(n.number())
		runs = nil
		for i := range row.Get(colRuns) {
			runs = append(runs, s.run(row.Get(colFirstRun)+i))
		}
	})
	for i := 0; i < len(runs) && err == nil; i++ {
		joined = append(joined, make([]byte, runs[i].size)...)
		err = x.readStored(n, joined[runs[i].at:], runs[i].storedAt, read)
	}
	return joined, err
}
