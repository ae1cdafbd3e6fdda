package test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A mode is the flags for one way of serving, all of which must act alike.
type mode []string

var (
	directMode   = mode{"--read-path", "direct"}
	blocksMode   = mode{"--read-path", "blocks", "--memory", "8MiB"}
	baselineMode = mode{"--baseline-kernel"}
)

func eachMode(t *testing.T, test func(*testing.T, mode)) {
	t.Run("direct", func(t *testing.T) { test(t, directMode) })
	t.Run("blocks", func(t *testing.T) { test(t, blocksMode) })
	t.Run("baseline kernel", func(t *testing.T) { test(t, baselineMode) })
}

// eachModeAndKernel is for tests of plain local tars that do not change.
func eachModeAndKernel(t *testing.T, test func(*testing.T, mode)) {
	eachMode(t, test)
	t.Run("kernel", func(t *testing.T) {
		needKernelPath(t)
		test(t, kernelMode)
	})
}

func (m mode) mount(t *testing.T, args ...string) *mounted {
	t.Helper()
	return mount(t, append(args, m...)...)
}

// A mounted is a live mount, which the test's end takes down.
type mounted struct {
	t        *testing.T
	point    string
	warnings string
}

// mount takes all the arguments of shardfs mount but the mount point.
func mount(t *testing.T, args ...string) *mounted {
	t.Helper()
	m := &mounted{t: t, point: mountPoint(t)}
	m.warnings = succeed(t, shardfs, append(append([]string{"mount"}, args...), m.point)...).stderr
	return m
}

// mountPoint returns a directory, and sees to it that nothing is left on it.
func mountPoint(t *testing.T) string {
	t.Helper()
	needFUSE(t)
	point := t.TempDir()
	t.Cleanup(func() {
		if isMounted(t, point) {
			if r := run(t, shardfs, "unmount", point); r.code != 0 {
				t.Error(r.stderr)
				run(t, "fusermount3", "-uz", point)
			}
		}
		for _, pid := range daemonsOf(point) {
			t.Errorf("process %d was left behind", pid)
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	})
	return point
}

func isMounted(t *testing.T, point string) bool {
	t.Helper()
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(point))
	check(t, err)
	return len(mounts) > 0
}

// daemonsOf lists the live shardfs processes that have the given argument.
func daemonsOf(argument string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		if bytes.HasPrefix(line, []byte(shardfs+"\x00")) && bytes.Contains(line, []byte("\x00"+argument+"\x00")) {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

func (m *mounted) path(parts ...string) string {
	return filepath.Join(append([]string{m.point}, parts...)...)
}

func (m *mounted) unmount() {
	m.t.Helper()
	succeed(m.t, shardfs, "unmount", m.point)
}

type stats struct {
	Shards, Samples, Files, PID int
	Fingerprint, Pattern        string

	ServedBytes    int64    `json:"served_bytes"`
	ReadRequests   int64    `json:"read_requests"`
	ReadErrors     int64    `json:"read_errors"`
	SourceBytes    int64    `json:"source_bytes"`
	SourceRequests int64    `json:"source_requests"`
	SourceRetries  int64    `json:"source_retries"`
	MemoryBytes    int64    `json:"memory_bytes"`
	DiskCacheBytes int64    `json:"disk_cache_bytes"`
	HeapBytes      int64    `json:"heap_bytes"`
	SkippedShards  []string `json:"skipped_shards"`
	ReadPath       string   `json:"read_path"`
}

func (m *mounted) stats() (s stats) {
	m.t.Helper()
	check(m.t, json.Unmarshal(readFile(m.t, m.path("stats.json")), &s))
	return s
}

func (m *mounted) sizes() (sizes map[string]int) {
	m.t.Helper()
	check(m.t, json.Unmarshal(readFile(m.t, m.path("sizes.json")), &sizes))
	return sizes
}

// cacheDir is where the daemon's log lies.
func (m *mounted) cacheDir() string {
	m.t.Helper()
	log, err := os.Readlink("/proc/" + strconv.Itoa(m.stats().PID) + "/fd/2")
	check(m.t, err)
	return filepath.Dir(filepath.Dir(log))
}

// log returns what the daemon has logged.
func (m *mounted) log() string {
	m.t.Helper()
	return string(readFile(m.t, "/proc/"+strconv.Itoa(m.stats().PID)+"/fd/2"))
}
