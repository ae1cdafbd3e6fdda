package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// heapSlack is the room for request buffers and garbage.
	heapSlack = 32 << 20

	// A thread that waits for the kernel's next request, or for the disk, keeps
	// its P until the runtime notices. Without spare ones, requests queue behind
	// it while cores are idle.
	spareProcs = 8
)

// Tune readies the Go runtime for serving. It gives back what a scan used, and
// sets a memory limit that keeps garbage from taking the process far past its bound.
// memory is the bound on shard data, and held is how much of that is in use now.
func Tune(memory, held int64) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcs)
	}
	useBatchScheduling()
	debug.FreeOSMemory()
	if os.Getenv("GOMEMLIMIT") == "" {
		// Twice, because each shard's part of the index is parsed at its first use.
		debug.SetMemoryLimit(memory + 2*max(liveHeap()-held, 0) + heapSlack)
	}
}

// useBatchScheduling keeps a woken thread from preempting another, so that it finds several requests
// when its turn comes, and not one. Its share of the CPU stays the same. Threads that start
// later inherit this, and a policy that someone has chosen is kept.
func useBatchScheduling() {
	threads, _ := os.ReadDir("/proc/self/task") // it is only slower without
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		attr, err := unix.SchedGetAttr(id, 0)
		if err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(id, attr, 0)
		}
	}
}

// BoundScan bounds garbage as Tune does until stop is called, while a scan may fill the caches.
// The limit gives way to an index that needs more.
func BoundScan(memory int64) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); os.Getenv("GOMEMLIMIT") == ""; {
			debug.SetMemoryLimit(memory + 2*max(liveHeap()-memory, 0) + heapSlack)
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
	}
}

func liveHeap() int64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int64(live[0].Value.Uint64())
}
