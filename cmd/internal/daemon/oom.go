package daemon

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	likelyCause  = "most likely for lack of memory (dmesg shows the kernel's OOM kills); "
	memoryRemedy = "raise the memory limit of the job or container, lower --memory, " +
		"or run shardfs index on a larger machine so that the mount need not scan the shards"
)

var (
	// ErrSupervisorKilled says that the supervisor was killed before the mount was ready.
	ErrSupervisorKilled = errors.New("the daemon's supervisor was killed before the mount was ready, " + likelyCause + memoryRemedy)

	errServerKilled      = errors.New("the daemon was killed before the mount was ready, " + likelyCause + memoryRemedy)
	errServerOutOfMemory = errors.New("the daemon ran out of memory before the mount was ready; lift any ulimit -v or -d, " +
		memoryRemedy)
)

// wasKilled reports whether a process was ended by SIGKILL, which the OOM killer sends.
func wasKilled(state *os.ProcessState) bool {
	return state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// crashVariable holds a server's descriptor of its crash report.
const crashVariable = "_SHARDFS_CRASH_FD"

// A crashReport is a file in memory to which a server's Go runtime copies its stack traces
// if it crashes. The exit status alone does not tell a lack of memory from a bug.
type crashReport struct {
	file *os.File // nil if none could be made, which only makes a message less exact
}

func newCrashReport() crashReport {
	fd, err := unix.MemfdCreate("shardfs-crash", unix.MFD_CLOEXEC)
	if err != nil {
		return crashReport{}
	}
	return crashReport{os.NewFile(uintptr(fd), "crash report")}
}

// shareWith lets cmd inherit the report. Call stop once cmd has started.
func (r crashReport) shareWith(cmd *exec.Cmd) (stop func()) {
	fd, err := unix.Dup(int(r.file.Fd())) // the copy stays open across exec
	if err != nil {
		return func() {}
	}
	cmd.Env = append(cmd.Env, crashVariable+"="+strconv.Itoa(fd))
	return func() { unix.Close(fd) }
}

// allocatorFailure matches a stack trace in which the runtime's allocator has given up. The
// runtime does not copy its message, "out of memory", to the report.
var allocatorFailure = regexp.MustCompile(
	`(?m)^runtime\.throw\(.*\n.*\nruntime\..*(?i:alloc|sysMap|sysUsed|mcache|mheap|arena|getempty)`)

func (r crashReport) showsOutOfMemory() bool {
	// The trace of the thread that crashed comes first.
	traces, _ := io.ReadAll(io.NewSectionReader(r.file, 0, 4096))
	return allocatorFailure.Match(traces)
}

func (r crashReport) close() { r.file.Close() }

// RecordCrash has a crash of this server written to its supervisor's crash report, until
// stop is called.
func RecordCrash() (stop func()) {
	fd, err := strconv.Atoi(os.Getenv(crashVariable))
	if err != nil {
		return func() {}
	}
	_ = os.Unsetenv(crashVariable) // it cannot fail
	file := os.NewFile(uintptr(fd), "crash report")
	defer file.Close()
	_ = debug.SetCrashOutput(file, debug.CrashOptions{}) // the crash still goes to standard error
	return func() { _ = debug.SetCrashOutput(nil, debug.CrashOptions{}) }
}
