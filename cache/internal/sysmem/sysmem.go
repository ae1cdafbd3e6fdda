// Package sysmem reads how much memory the machine and this process's control
// groups allow.
package sysmem

import (
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
)

// Limit returns the tightest memory limit of the process's cgroup and those
// above it, or math.MaxInt64. root is the root of the filesystem.
func Limit(root fs.FS) int64 {
	limit := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there are no limits
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if strings.Contains(controllers, "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if controllers != "" {
			continue
		}
		// In a container the group's path may be absent, and its limit at the top.
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(dir, file))
				if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					limit = min(limit, n)
				}
			}
		}
	}
	return limit
}

// Available estimates how many bytes the page cache could hold.
func Available(root fs.FS) int64 {
	info, _ := fs.ReadFile(root, "proc/meminfo") // without it, assume none
	_, rest, _ := strings.Cut(string(info), "MemAvailable:")
	value, _, _ := strings.Cut(rest, "kB")
	kilobytes, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	return min(kilobytes<<10, Limit(root))
}
