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
