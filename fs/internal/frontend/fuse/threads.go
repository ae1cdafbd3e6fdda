package fuse

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A threadState says whether a reader's thread still wants an answer.
type threadState int

const (
	threadAlive threadState = iota // also if nothing is known of it
	threadDying                    // it ends as soon as it leaves the kernel
	threadGone
)

// stateOfThread takes a thread ID in this process's PID namespace.
func stateOfThread(thread int) threadState {
	if errors.Is(unix.Kill(thread, 0), unix.ESRCH) {
		return threadGone
	}
	self, _ := os.Readlink("/proc/self")
	if self != strconv.Itoa(os.Getpid()) {
		return threadAlive // this /proc is of another namespace
	}
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status") // it may be hidden from us
	return parseThreadState(string(status))
}

func signalBit(s unix.Signal) uint64 { return 1 << (s - 1) }

// harmlessSignals are those whose default action does not end a process.
var harmlessSignals = signalBit(unix.SIGCHLD) | signalBit(unix.SIGCONT) | signalBit(unix.SIGURG) | signalBit(unix.SIGWINCH) |
	signalBit(unix.SIGSTOP) | signalBit(unix.SIGTSTP) | signalBit(unix.SIGTTIN) | signalBit(unix.SIGTTOU)

// parseThreadState reads /proc/TID/status. Looking for SIGKILL is not enough: the kernel turns
// most fatal signals into that, but not those that dump core or that follow another signal.
func parseThreadState(status string) threadState {
	var pending, survived uint64
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch name {
		case "State":
			if strings.HasPrefix(value, "Z") {
				return threadGone
			}
		case "TracerPid":
			if value != "0" {
				survived |= ^signalBit(unix.SIGKILL) // a debugger may discard any other
			}
		case "SigPnd", "ShdPnd":
			pending |= parseSignals(value)
		case "SigBlk", "SigIgn", "SigCgt":
			survived |= parseSignals(value)
		}
	}
	if pending&^survived&^harmlessSignals != 0 {
		return threadDying
	}
	return threadAlive
}

func parseSignals(mask string) uint64 {
	signals, err := strconv.ParseUint(mask, 16, 64)
	if err != nil {
		return 0
	}
	return signals
}
