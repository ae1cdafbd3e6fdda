package sysmem

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestLimitsAndAvailableMemory(t *testing.T) {
	const (
		groups, v1, v2 = "proc/self/cgroup", "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
		none, free     = math.MaxInt64, 8000 * 1024
	)
	type files map[string]string
	for name, c := range map[string]struct {
		files            files
		limit, available int64
	}{
		"no cgroups":                {nil, none, free},
		"no MemAvailable":           {files{"proc/meminfo": "MemTotal: 16000 kB"}, none, 0},
		"v2 without a limit":        {files{groups: "0::/job", v2 + "job/memory.max": "max"}, none, free},
		"v2 with one":               {files{groups: "0::/job", v2 + "job/memory.max": "4096"}, 4096, 4096},
		"v2 above what is free":     {files{groups: "0::/job", v2 + "job/memory.max": "99999999999"}, 99999999999, free},
		"v2 throttled below it":     {files{groups: "0::/job", v2 + "job/memory.max": "4096", v2 + "job/memory.high": "2048"}, 2048, 2048},
		"v2 under a tighter parent": {files{groups: "0::/job/step", v2 + "job/step/memory.max": "4096", v2 + "job/memory.max": "1024"}, 1024, 1024},
		"v2 beside a limited group": {files{groups: "0::/job", v2 + "other/memory.max": "1024"}, none, free},
		"v2 in a container":         {files{groups: "0::/", v2 + "memory.max": "4096"}, 4096, 4096},
		"v2 with a colon in a name": {files{groups: "0::/pod:cri:1", v2 + "pod:cri:1/memory.max": "4096"}, 4096, 4096},
		"v1 among other controllers": {files{
			groups: "5:cpu,cpuacct:/other\n4:memory:/job\n0::/", v1 + "job/memory.limit_in_bytes": "4096", v1 + "other/memory.limit_in_bytes": "1024",
		}, 4096, 4096},
		"v1 without a limit": {files{groups: "4:memory:/", v1 + "memory.limit_in_bytes": "9223372036854771712"}, 9223372036854771712, free},
		"v1 in a container":  {files{groups: "4:memory:/docker/1f2e", v1 + "memory.limit_in_bytes": "4096"}, 4096, 4096},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  16000 kB\nMemFree:  100 kB\nMemAvailable:    8000 kB\nBuffers:  5 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		if limit, available := Limit(root), Available(root); limit != c.limit || available != c.available {
			t.Errorf("%s: limit %d and %d available, want %d and %d", name, limit, available, c.limit, c.available)
		}
	}
}

func TestAvailableMemoryLeavesOutWhatTheCgroupUses(t *testing.T) {
	const groups, v1, v2 = "proc/self/cgroup", "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	type files map[string]string
	for name, c := range map[string]struct {
		files files
		want  int64
	}{
		"v2 with a heap": {files{
			groups:                    "0::/job",
			v2 + "job/memory.max":     "1000",
			v2 + "job/memory.current": "700",
			v2 + "job/memory.stat":    "anon 700",
		}, 300},
		"v2 full of caches": {files{
			groups:                    "0::/job",
			v2 + "job/memory.max":     "1000",
			v2 + "job/memory.current": "1000",
			v2 + "job/memory.stat":    "anon 100\nfile 850\ninactive_file 500\nactive_file 350\nslab_reclaimable 50",
		}, 900},
		"v2 with shared memory, which it lists as file": {files{
			groups:                    "0::/job",
			v2 + "job/memory.max":     "1000",
			v2 + "job/memory.current": "600",
			v2 + "job/memory.stat":    "file 600\nshmem 400\ninactive_file 200",
		}, 600},
		"v2 with a sibling that fills the parent": {files{
			groups:                         "0::/job/step",
			v2 + "job/step/memory.max":     "1000",
			v2 + "job/step/memory.current": "100",
			v2 + "job/memory.max":          "5000",
			v2 + "job/memory.current":      "4800",
		}, 200},
		"v2 past memory.high": {files{
			groups:                    "0::/job",
			v2 + "job/memory.high":    "1000",
			v2 + "job/memory.current": "1200",
		}, 0},
		"v2 with caches that grew between two reads": {files{
			groups:                    "0::/job",
			v2 + "job/memory.max":     "1000",
			v2 + "job/memory.current": "100",
			v2 + "job/memory.stat":    "inactive_file 300",
		}, 1000},
		"v1 with caches in groups below the limited one": {files{
			groups:                                "4:memory:/job/step",
			v1 + "job/memory.limit_in_bytes":      "1000",
			v1 + "job/memory.usage_in_bytes":      "1000",
			v1 + "job/memory.kmem.usage_in_bytes": "50",
			v1 + "job/memory.stat":                "inactive_file 1\nactive_file 1\ntotal_inactive_file 400\ntotal_active_file 200",
		}, 650},
		"v1 in a container whose limited parent is hidden": {files{
			groups:                       "4:memory:/pod/container",
			v1 + "memory.limit_in_bytes": "9223372036854771712",
			v1 + "memory.usage_in_bytes": "300",
			v1 + "memory.stat":           "hierarchical_memory_limit 1000",
		}, 700},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemAvailable:    8000 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		got := Available(root)
		if got != c.want {
			t.Errorf("%s: %d available, want %d", name, got, c.want)
		}
	}
}
