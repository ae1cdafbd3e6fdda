package daemon

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestThePauseDoublesWhileServersFailToStart(t *testing.T) {
	var deaths deathRecord
	for i := range maxFailures - 1 {
		pause, err := deaths.add(ending{})
		if pause != failurePause<<i || err != nil {
			t.Fatalf("after failure %d: %v, %v", i+1, pause, err)
		}
	}
	_, err := deaths.add(ending{cause: "exit status 1"})
	if !strings.Contains(fmt.Sprint(err), "died 10 times") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyRecentDeathsCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var deaths deathRecord
		for i := range 3*maxDeaths - 1 {
			if i <= 2*maxDeaths {
				time.Sleep(2 * deathWindow)
			}
			pause, err := deaths.add(ending{served: true})
			if pause != 0 || err != nil {
				t.Fatalf("after death %d: %v, %v", i+1, pause, err)
			}
		}
		_, err := deaths.add(ending{killed: true})
		if err == nil {
			t.Error("it does not give up")
		}
	})
}

func TestAnEarlyDeathIsExplained(t *testing.T) {
	s := &supervisor{crash: newCrashReport()}
	defer s.crash.close()
	explains := func(end ending, want error) {
		t.Helper()
		if err := s.explainEarlyDeath(t.Context(), end); !errors.Is(err, want) {
			t.Errorf("%+v: got %v", end, err)
		}
	}
	explains(ending{reported: true}, ErrReported)
	explains(ending{killed: true}, errServerKilled)
	_, err := s.crash.file.WriteString("runtime.throw({0x1})\n\tpanic.go:1\nruntime.sysMapOS(0x1)\n")
	check(t, err)
	explains(ending{}, errServerOutOfMemory)
}

func TestSecretsReachAChildOutsideItsCommandLine(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	args := []string{"shardfs", "-H", "A: secret", "-HB: secret", "--header=C: secret", "https://host/0.tar?sig=secret", "mnt"}
	os.Args = args
	cmd := selfCommand()
	if strings.Contains(strings.Join(cmd.Args, " "), "secret") {
		t.Errorf("the command line is %q", cmd.Args)
	}
	for _, variable := range cmd.Env {
		if strings.HasPrefix(variable, argVariable) {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
		}
	}
	os.Args = cmd.Args
	RestoreArgs()
	if !slices.Equal(os.Args, args) {
		t.Errorf("the child has %q", os.Args)
	}
}

func TestAServerHearsOfItsMountAndThenOfItsSupervisorsEnd(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	check(t, err)
	supervisor, err := openLink(pair[0])
	check(t, err)
	check(t, supervisor.send(message{Restarts: 2, Mode: Detached, Point: []byte("/mnt/\xff")}, nil, os.Stderr, nil))
	t.Setenv(serverVariable, fmt.Sprint(pair[1]))
	s, err := AsServer()
	check(t, err)
	defer s.Mount.Close()
	if s.Restarts != 2 || s.Mode != Detached || s.Point != "/mnt/\xff" || s.Metrics != nil || s.Mount[0] == nil ||
		s.Mount[1] != nil {
		t.Errorf("got %+v", s)
	}
	ctx, orphaned := s.Watch(t.Context())
	check(t, supervisor.send(message{Stop: true}))
	<-ctx.Done()
	check(t, supervisor.conn.Close())
	<-orphaned
}

func TestANewLogKeepsThePreviousOne(t *testing.T) {
	path := t.TempDir() + "/logs/mnt.log"
	check(t, NewLog(path))
	check(t, os.WriteFile(path, []byte("old"), 0))
	check(t, NewLog(path))
	previous, _ := os.ReadFile(path + ".1")
	current, err := os.ReadFile(path)
	if string(previous) != "old" || len(current) > 0 || err != nil {
		t.Errorf("got %q and %q, %v", previous, current, err)
	}
}
