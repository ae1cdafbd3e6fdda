package results

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"shardfs/cmd/internal/console"
)

// A Machine is where a run was made. What it would not tell is left empty.
type Machine struct {
	Host         string `json:"host" yaml:"host"`
	Kernel       string `json:"kernel" yaml:"kernel"`
	Architecture string `json:"architecture" yaml:"architecture"`
	CPU          string `json:"cpu" yaml:"cpu"`
	Cores        int    `json:"cores" yaml:"cores"`
	MemoryBytes  int64  `json:"memory_bytes" yaml:"memory_bytes"`
}

// A Filesystem is what a directory lies on, as the mount table has it.
type Filesystem struct {
	Directory  string `json:"directory" yaml:"directory"`
	Type       string `json:"type" yaml:"type"`
	Source     string `json:"source" yaml:"source"`
	MountPoint string `json:"mount_point" yaml:"mount_point"`
	Options    string `json:"options" yaml:"options"`
	SizeBytes  int64  `json:"size_bytes" yaml:"size_bytes"`
	FreeBytes  int64  `json:"free_bytes" yaml:"free_bytes"`
}

// field returns the value of a "name: value" line of a file in /proc.
func field(path, name string) string {
	text, _ := os.ReadFile(path) // then there is no such line
	if m := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)(?: kB)?$`).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return ""
}

func thisMachine() Machine {
	var names unix.Utsname
	_ = unix.Uname(&names) // it fails only for a bad address
	kilobytes, _ := strconv.ParseInt(field("/proc/meminfo", "MemTotal"), 10, 64)
	return Machine{
		Host: unix.ByteSliceToString(names.Nodename[:]), Kernel: "Linux " + unix.ByteSliceToString(names.Release[:]),
		Architecture: runtime.GOARCH, CPU: field("/proc/cpuinfo", "model name"), Cores: runtime.NumCPU(), MemoryBytes: kilobytes << 10,
	}
}

// FilesystemOf describes the filesystem of a directory.
func FilesystemOf(dir string) (Filesystem, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return Filesystem{}, fmt.Errorf("cannot use the directory %s: %w", dir, err)
	}
	defer unix.Close(fd)
	var f Filesystem
	f.Directory, err = os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return f, err
	}
	room := new(unix.Statfs_t)
	if unix.Fstatfs(fd, room) == nil {
		f.SizeBytes = int64(room.Blocks) * room.Frsize
		f.FreeBytes = int64(room.Bavail) * room.Frsize
	}
	id := field(fmt.Sprint("/proc/self/fdinfo/", fd), "mnt_id")
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return strconv.Itoa(m.ID) != id, false })
	for _, m := range mounts {
		f.Type = m.FSType
		f.Source = console.WithoutSecrets(m.Source)
		f.MountPoint = m.Mountpoint
		f.Options = m.Options + "," + m.VFSOptions
	}
	return f, err
}
