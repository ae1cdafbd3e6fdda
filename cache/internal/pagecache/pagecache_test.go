package pagecache

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// coldFile returns the descriptor of a file that is not in the page cache.
func coldFile(t *testing.T, size int64) int {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "shard"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	_, err = file.Write(make([]byte, size))
	err = errors.Join(err, file.Sync())
	if err != nil {
		t.Fatal(err)
	}
	Drop(int(file.Fd()), 0, size)
	return int(file.Fd())
}

// majorFaults counts the page faults of this thread that have waited for a read.
func majorFaults(t *testing.T) int64 {
	t.Helper()
	var usage unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_THREAD, &usage)
	if err != nil {
		t.Fatal(err)
	}
	return usage.Majflt
}

func TestWarmingDoesNotReadPageByPage(t *testing.T) {
	const size = 8 * hugeFolioSize
	for name, advice := range map[string][]int{
		"this kernel":                         hugeFolioAdvice,
		"a kernel that ignores MADV_HUGEPAGE": {unix.MADV_RANDOM},
	} {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			fd := coldFile(t, size)
			before := majorFaults(t)
			for off := int64(0); off < size; off += hugeFolioSize {
				_, err := populate(fd, off, hugeFolioSize, advice)
				if errors.Is(err, unix.EINVAL) {
					t.Skip("needs Linux 5.14 with transparent huge pages") // which no script can install
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			// Page by page it takes 4,096 faults of 4 KiB.
			faults := majorFaults(t) - before
			if faults > 1024 {
				t.Errorf("%d major faults, want at most 1024", faults)
			}
		})
	}
}

func TestWarmingPastTheEndOfAFileRaisesNoSignal(t *testing.T) {
	Warm(coldFile(t, 1000), 0, 2*hugeFolioSize)
}
