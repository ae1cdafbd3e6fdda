package mountpoint

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc") // without it there would be no mount table either
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func procFile(pid int, name string) []byte {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // it may have ended, or be another user's
	return data
}

// holds reports whether a process uses a file below a mount point. It compares only paths,
// since a stat of a file in the mount might never return.
func holds(pid int, point string) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, name := range []string{"cwd", "root", "exe"} {
		links = append(links, fmt.Sprintf("/proc/%d/%s", pid, name))
	}
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return strings.HasPrefix(target+"/", point+"/")
	}) || bytes.Contains(procFile(pid, "maps"), []byte(" "+point+"/"))
}

func describeHolders(point string) string {
	const shown = 8
	var holders []string
	for _, pid := range processes() {
		if holds(pid, point) {
			holders = append(holders, fmt.Sprintf("%q (pid %d)", bytes.TrimSuffix(procFile(pid, "comm"), []byte("\n")), pid))
		}
	}
	switch {
	case len(holders) > shown:
		return fmt.Sprintf("it is in use by %s and %d more", strings.Join(holders[:shown], ", "), len(holders)-shown)
	case len(holders) > 0:
		return "it is in use by " + strings.Join(holders, ", ")
	}
	return "it is in use by another user's processes or by mounts below it"
}

// stuckDaemons lists the killed shardfs processes that have a thread waiting in the kernel.
func stuckDaemons() []int {
	return slices.DeleteFunc(processes(), func(pid int) bool {
		status := string(procFile(pid, "status"))
		ended := strings.Contains(status, "\nState:\tZ") && strings.Contains(status, "\nThreads:\t1\n")
		return !strings.HasPrefix(status, "Name:\t"+subtype+"\n") || !IsDying(pid) || ended
	})
}

// IsDying reports whether a process has ended, or will as soon as the kernel lets go of its threads.
func IsDying(pid int) bool {
	for line := range strings.Lines(string(procFile(pid, "status"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		signals, _ := strconv.ParseUint(value, 16, 64)
		isZombie := name == "State" && strings.HasPrefix(value, "Z")
		hasKillPending := (name == "SigPnd" || name == "ShdPnd") && signals&(1<<(unix.SIGKILL-1)) != 0
		if isZombie || hasKillPending {
			return true
		}
	}
	return false
}
