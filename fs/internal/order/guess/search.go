package guess

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/order/mt"
)

// A Search tries all 2^32 seeds of PyTorch, after some shorter lists of guesses.
//
// It runs in a child process, on all cores, under SCHED_IDLE. Threads of that priority must not be
// in the daemon: whenever the cores are busy, they would hold up its scheduler and its garbage
// collector. The child is this same program, which knows its job by its name.
type Search struct {
	process *os.Process
	done    chan struct{}
	result  searchResult
	err     error
}

type searchResult struct {
	Match Match
	Found bool
}

const childName = "shardfs-search"

// The check is here and not in main, so that it works in any program that mounts a dataset.
func init() {
	if len(os.Args) == 1 && os.Args[0] == childName {
		os.Exit(runChild())
	}
}

func runChild() (status int) {
	var p Problem
	if gob.NewDecoder(os.Stdin).Decode(&p) != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends when the parent does
		os.Exit(1)
	}()
	var result searchResult
	result.Match, result.Found = runTasks(p, searchTasks(p), mt.Kernels()[0], runtime.GOMAXPROCS(0), becomeIdle)
	if gob.NewEncoder(os.Stdout).Encode(result) != nil {
		return 1
	}
	return 0
}

// becomeIdle has the calling goroutine run only on a core that has nothing else to do.
func becomeIdle() {
	runtime.LockOSThread()
	if unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0) != nil {
		_ = unix.Setpriority(unix.PRIO_PROCESS, 0, 19) // a sandbox may forbid the first call
	}
}

// StartSearch starts a search, which must be stopped.
func StartSearch(p Problem) (*Search, error) {
	s := &Search{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel sends Pdeathsig when the thread that started the child ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(s.done)
		s.err = s.run(p, started)
	}()
	return s, <-started
}

func (s *Search) run(p Problem, started chan<- error) error {
	child := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{childName}, Dir: "/",
		Env:         []string{fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0))},
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true},
	}
	input, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	err := errors.Join(inputErr, outputErr)
	if err == nil {
		err = child.Start()
	}
	s.process = child.Process
	started <- err
	if err != nil {
		return err
	}
	err = gob.NewEncoder(input).Encode(p)
	if err == nil {
		err = gob.NewDecoder(output).Decode(&s.result)
	}
	if waitErr := child.Wait(); waitErr != nil {
		return waitErr
	}
	return err
}

// Done is closed when the search has ended.
func (s *Search) Done() <-chan struct{} { return s.done }

// Result is for a search that has ended.
func (s *Search) Result() (match Match, found bool, err error) {
	return s.result.Match, s.result.Found, s.err
}

// SetPaused holds the search up, or lets it go on.
func (s *Search) SetPaused(paused bool) {
	signal := syscall.SIGCONT
	if paused {
		signal = syscall.SIGSTOP
	}
	_ = s.process.Signal(signal) // it fails if the search has just ended
}

// Stop ends the search, if it has not ended.
func (s *Search) Stop() {
	_ = s.process.Kill() // as in SetPaused
	<-s.done
}
