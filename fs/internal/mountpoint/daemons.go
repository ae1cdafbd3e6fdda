package mountpoint

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Daemons returns the processes that serve the mount at a path from Find, parents first.
// Each holds a memfd of the given name, from which decode tells its mount.
func Daemons(path, memfd string, decode func(*os.File) (Mount, error)) []int {
	info, _ := mountAt(path) // without it none can be found
	if info == nil {
		return nil
	}
	want := Mount{Point: path, ID: info.ID, Device: info.Minor}
	found := slices.DeleteFunc(processes(), func(pid int) bool {
		file := openMemfd(pid, memfd)
		if file == nil {
			return true
		}
		defer file.Close()
		mount, err := decode(file)
		return err != nil || mount != want
	})
	var parents, children []int
	for _, pid := range found {
		if slices.ContainsFunc(found, func(other int) bool { return isParent(other, pid) }) {
			children = append(children, pid)
		} else {
			parents = append(parents, pid)
		}
	}
	return append(parents, children...)
}

func isParent(parent, child int) bool {
	return bytes.Contains(procFile(child, "status"), fmt.Appendf(nil, "\nPPid:\t%d\n", parent))
}

// openMemfd returns nil unless a process has a small memfd of the given name.
func openMemfd(pid int, name string) *os.File {
	const maxSize = 1 << 20
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
	for _, link := range links {
		target, _ := os.Readlink(link) // the descriptor may have been closed
		if target != "/memfd:"+name+" (deleted)" {
			continue
		}
		info, err := os.Stat(link)
		if err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			continue
		}
		file, err := os.Open(link)
		if err == nil {
			return file
		}
	}
	return nil
}

// Continue lets those of some processes run that are stopped.
func Continue(pids []int) {
	for _, pid := range pids {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have exited
	}
}
