package fuse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func TestOnlyRequestsThatNobodyWantsAreCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const alive, killed, exited, unseen = 1, 2, 3, 0
		var kill atomic.Bool
		ws := newWaiters(func(thread int) threadState {
			switch {
			case thread == alive || thread == killed && !kill.Load():
				return threadAlive
			case thread == killed:
				return threadDying
			}
			return threadGone
		})
		stop := make(chan struct{})
		go ws.watch(stop)
		all := []*waiter{addWaiter(ws, alive), addWaiter(ws, killed), addWaiter(ws, exited), addWaiter(ws, exited), addWaiter(ws, unseen)}
		all[3].inOutage.Store(true)
		all[4].inOutage.Store(true)
		wantCancelled := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			var got []int
			for i, w := range all {
				if errors.Is(context.Cause(w.ctx), errReaderEnded) {
					got = append(got, i)
				}
			}
			if fmt.Sprint(got) != want {
				t.Errorf("cancelled %v, want %s", got, want)
			}
		}
		wantCancelled("[3]")
		kill.Store(true)
		wantCancelled("[1 3]")

		close(stop)
		synctest.Wait()
		if all[0].ctx.Err() == nil || addWaiter(ws, alive).ctx.Err() == nil {
			t.Error("a request outlives the mount")
		}
	})
}

func TestAFreeSlotGoesToTheRequestThatHasWaitedForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaiters(nil)
		for range waitSlots {
			ws.tryTakeSlot()
		}
		taken := make(chan bool)
		go func() { taken <- ws.takeSlot(addWaiter(ws, 1)) }()
		synctest.Wait()
		ws.releaseSlot()
		if ws.tryTakeSlot() || !<-taken {
			t.Error("a new request has overtaken it")
		}
	})
}

func TestAThreadIsDyingOnlyOfAFatalSignal(t *testing.T) {
	mask := func(name string, s unix.Signal) string { return fmt.Sprintf("%s:\t%016x\n", name, signalBit(s)) }
	for status, want := range map[string]threadState{
		"":                     threadAlive,
		"State:\tZ (zombie)\n": threadGone,

		mask("SigPnd", unix.SIGKILL):                                threadDying,
		mask("ShdPnd", unix.SIGQUIT):                                threadDying,
		mask("ShdPnd", unix.SIGTERM) + mask("SigCgt", unix.SIGINT):  threadDying,
		mask("ShdPnd", unix.SIGINT) + mask("SigCgt", unix.SIGINT):   threadAlive,
		mask("ShdPnd", unix.SIGTERM) + mask("SigBlk", unix.SIGTERM): threadAlive,
		mask("ShdPnd", unix.SIGTSTP):                                threadAlive,
		mask("ShdPnd", unix.SIGTERM) + "TracerPid:\t7\n":            threadAlive,
		mask("SigPnd", unix.SIGKILL) + "TracerPid:\t7\n":            threadDying,
	} {
		got := parseThreadState(status)
		if got != want {
			t.Errorf("%q: got %d, want %d", status, got, want)
		}
	}
	if stateOfThread(os.Getpid()) != threadAlive {
		t.Error("this process is not alive")
	}
}

func addWaiter(ws *waiters, thread int) *waiter {
	ctx, cancel := context.WithCancelCause(context.Background())
	return ws.add(ctx, cancel, thread)
}
