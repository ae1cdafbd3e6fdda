package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapSlack is the room for request buffers and garbage.
	heapSlack = 48 << 20

	// A thread that waits for the kernel's next request, or for the disk, keeps
	// its P until the runtime notices. Without spare ones, requests queue behind
	// it while cores are idle.
	spareProcs = 8
)

// Tune readies the Go runtime for serving. It gives back what a scan used, and
// keeps garbage from taking the process far past memory bytes of shard data.
func Tune(memory int64) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcs)
	}
	debug.FreeOSMemory()
	if os.Getenv("GOMEMLIMIT") == "" {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		// Twice, because each shard's part of the index is parsed at its first use.
		debug.SetMemoryLimit(memory + 2*int64(live[0].Value.Uint64()) + heapSlack)
	}
}
