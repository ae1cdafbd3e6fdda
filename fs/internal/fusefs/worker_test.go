package fusefs

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/fs/internal/view"
)

func TestAPanicInOneRequestIsOneEIO(t *testing.T) {
	var log bytes.Buffer
	calls := 0
	tree := emptyTree(t, func() []byte {
		if calls++; calls == 1 {
			panic("a bug")
		}
		return nil
	})
	a := &adapter{Config: Config{Tree: tree, Counters: &Counters{}, Log: slog.New(slog.NewTextHandler(&log, nil))}, snapshots: snapshots{tree: tree}}
	w, err := newWorker(&server{adapter: a})
	if err != nil {
		t.Fatal(err)
	}
	defer w.close()
	*at[fuse.InHeader](w.in) = fuse.InHeader{Opcode: opLookup, NodeId: uint64(view.Root)}
	request := append(w.in[:inHeaderSize], "stats.json\x00"...)
	_, first := w.dispatch(request)
	_, second := w.dispatch(request)
	if first != fuse.EIO || !second.Ok() || a.Counters.ReadErrors.Load() != 1 || !strings.Contains(log.String(), "a bug") {
		t.Errorf("got %v and then %v, and logged %s", first, second, &log)
	}
}

func TestALatencyLiesJustBelowItsBucketsBound(t *testing.T) {
	for took := time.Microsecond; took < time.Hour; took += took / 7 {
		var l Latencies
		l.add(took)
		for i := range l.Counts {
			if bound := LatencyBound(i); l.Counts[i].Load() == 1 && (bound <= took || bound > took+took/4+time.Microsecond) {
				t.Errorf("%v is counted as under %v", took, bound)
			}
		}
	}
}
