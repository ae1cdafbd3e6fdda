package daemon

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// heapSlack is the room for request buffers and garbage.
const heapSlack = 48 << 20

// Tune readies the Go runtime for serving. It gives back what a scan used, and
// keeps garbage from taking the process far past memory bytes of shard data.
func Tune(memory int64) {
	debug.FreeOSMemory()
	if os.Getenv("GOMEMLIMIT") == "" {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		// Twice, because each shard's part of the index is parsed at its first use.
		debug.SetMemoryLimit(memory + 2*int64(live[0].Value.Uint64()) + heapSlack)
	}
}
