// Package sysmem reads how much memory the machine and this process's control
// groups allow, and how much of that is left. Its functions take the root of the
// filesystem, so that tests can pass a fake one.
package sysmem

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Limit returns the tightest memory limit of the process's cgroup and those
// above it, or math.MaxInt64.
func Limit(root fs.FS) int64 {
	limit := int64(math.MaxInt64)
	for _, group := range cgroups(root) {
		limit = min(limit, group.limit())
	}
	return limit
}

// Available estimates how many bytes the page cache could hold: the least that the
// machine or any of the cgroups has left. What is cached already counts as available.
func Available(root fs.FS) int64 {
	available := readTable(root, "proc/meminfo")["MemAvailable:"] * 1024
	for _, group := range cgroups(root) {
		limit := group.limit()
		if limit < unlimited {
			available = min(available, limit-group.used())
		}
	}
	return max(available, 0)
}

// unlimited is below the numbers by which cgroups say that they have no limit.
const unlimited = 1 << 62

// Where the memory controller is mounted, in each version of cgroups.
const (
	mountV1 = "sys/fs/cgroup/memory"
	mountV2 = "sys/fs/cgroup"
)

// A cgroup is one directory of the memory controller.
type cgroup struct {
	root fs.FS
	dir  string
	isV1 bool
}

// cgroups returns the process's cgroup and those above it. In a container the lower
// directories may not exist, and the top one is then the container's own.
func cgroups(root fs.FS) []cgroup {
	var groups []cgroup
	text, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there are no limits
	for line := range strings.Lines(string(text)) {
		// A line is "4:memory:/job" in v1, and "0::/job" in v2.
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, name, _ := strings.Cut(rest, ":")
		isV1 := slices.Contains(strings.Split(controllers, ","), "memory")
		mount := mountV2
		if isV1 {
			mount = mountV1
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, name); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			groups = append(groups, cgroup{root, dir, isV1})
		}
	}
	return groups
}

// limit returns the group's limit, or math.MaxInt64.
func (g cgroup) limit() int64 {
	if !g.isV1 {
		return min(g.number("memory.max", math.MaxInt64), g.number("memory.high", math.MaxInt64))
	}
	if g.dir == mountV1 {
		// This includes the limits of the groups that a container cannot see.
		inherited, ok := g.stat()["hierarchical_memory_limit"]
		if ok {
			return inherited
		}
	}
	return g.number("memory.limit_in_bytes", math.MaxInt64)
}

// used returns the memory of the group and those below it, without the file data, names
// and inodes that the kernel has cached and can drop. Shared memory counts as used.
func (g cgroup) used() int64 {
	stat := g.stat()
	var charged, reclaimable int64
	if g.isV1 {
		charged = g.number("memory.usage_in_bytes", 0)
		reclaimable = stat["total_active_file"] + stat["total_inactive_file"]
		// v1 does not say how much kernel memory is names and inodes. With a large
		// dataset mounted, most of it is.
		reclaimable += g.number("memory.kmem.usage_in_bytes", 0)
	} else {
		charged = g.number("memory.current", 0)
		reclaimable = stat["active_file"] + stat["inactive_file"] + stat["slab_reclaimable"]
	}
	return max(charged-reclaimable, 0)
}

func (g cgroup) stat() map[string]int64 {
	return readTable(g.root, path.Join(g.dir, "memory.stat"))
}

// number returns the number in one of the group's files, or fallback if the file is
// missing or holds a word such as "max".
func (g cgroup) number(file string, fallback int64) int64 {
	text, _ := fs.ReadFile(g.root, path.Join(g.dir, file))
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return fallback
	}
	return n
}

// readTable reads a file whose lines start with a name and a number. A missing file
// gives an empty table.
func readTable(root fs.FS, file string) map[string]int64 {
	table := map[string]int64{}
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) >= 2 {
			table[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return table
}
