package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/fs"
)

const (
	// A server is given up on after maxDeaths within deathWindow, or maxFailures in a row
	// to get going. The pause after one of those doubles from failurePause.
	maxDeaths    = 50
	deathWindow  = 10 * time.Minute
	maxFailures  = 10
	failurePause = 250 * time.Millisecond

	// stopPatience is how long a server may take to end when it is told to.
	stopPatience = 5 * time.Second

	// A killed server cannot be waited for while one of its threads waits for an answer
	// that only the next can give, so it is looked at this often as well.
	deathCheck = 200 * time.Millisecond
)

type supervisor struct {
	log   *slog.Logger
	ready func(point, logPath string) error
	crash crashReport // of the first server, until the mount is ready

	mu    sync.Mutex // of files
	files Files
}

// Supervise runs this command line as a server, and again whenever that dies, until the
// mount is gone. It calls ready when the mount is first usable.
func Supervise(ctx context.Context, log *slog.Logger, ready func(point, logPath string) error) error {
	s := &supervisor{log: log, ready: ready, crash: newCrashReport()}
	defer s.crash.close()
	settleEnvironment()
	var deaths []time.Time
	for restarts, failures := 0, 0; ; restarts++ {
		end, err := s.run(ctx, restarts)
		switch {
		case err == nil && end.clean:
			return s.detach()
		case err != nil && restarts == 0:
			return errors.Join(err, s.detach())
		case s.files.Mount == nil && end.reported:
			return ErrReported
		case s.files.Mount == nil && s.crash.showsOutOfMemory():
			return errServerOutOfMemory
		case s.files.Mount == nil && end.killed && ctx.Err() == nil:
			return errServerKilled
		case s.files.Mount == nil:
			return errors.Join(ctx.Err(), fmt.Errorf("the daemon died before the mount was ready: %s", end.cause))
		case ctx.Err() != nil || s.files.Mount.HasEnded():
			return s.detach()
		case err != nil:
			end.cause = err.Error()
		}
		if failures++; end.served || end.killed {
			failures = 0
		}
		deaths = append(slices.DeleteFunc(deaths, func(at time.Time) bool { return time.Since(at) > deathWindow }), time.Now())
		if failures == maxFailures || len(deaths) == maxDeaths {
			s.with(fs.Handover.Abandon)
			return fmt.Errorf("giving up: the server has died %d times in %v (%s), and the mount now fails every read; put right the cause above, and mount again",
				len(deaths), time.Since(deaths[0]).Round(time.Second), end.cause)
		}
		s.interrupted(end)
		if failures > 0 {
			select {
			case <-time.After(failurePause << (failures - 1)):
			case <-ctx.Done():
				return s.detach()
			}
		}
	}
}

func (s *supervisor) with(use func(fs.Handover)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files.Mount != nil {
		use(s.files.Mount)
	}
}

func (s *supervisor) detach() (err error) {
	s.with(func(h fs.Handover) {
		err = h.Detach()
		h.Abandon()
	})
	return err
}

func (s *supervisor) interrupted(end ending) {
	resent := false
	s.with(func(h fs.Handover) { resent = h.Interrupted() })
	if !resent {
		s.log.Error(fmt.Sprintf("the server has died (%s); this kernel cannot resend its requests, so open files fail and the mount is made anew", end.cause))
		return
	}
	s.log.Error(fmt.Sprintf("the server has died (%s); starting another", end.cause))
	if end.reaped != nil {
		// One of its threads may yet have taken a request with it.
		go func() {
			<-end.reaped
			s.with(func(h fs.Handover) { h.Interrupted() })
		}()
	}
}

// An ending is how a server has ended.
type ending struct {
	served, clean, killed bool
	reported              bool // it has said why it failed
	cause                 string
	reaped                <-chan struct{} // nil if it has been
}

// run returns once one server has died.
func (s *supervisor) run(ctx context.Context, restarts int) (end ending, err error) {
	cmd, l, err := startServer(restarts == 0, s.crash)
	if err != nil {
		return end, fmt.Errorf("cannot start the server: %w", err)
	}
	defer l.conn.Close()
	reaped, reports := make(chan struct{}), make(chan report, 1)
	go func() {
		_ = cmd.Wait() // its state says all
		close(reaped)
	}()
	go func() {
		m, files, err := l.receive()
		reports <- report{m, files, err}
	}()
	s.mu.Lock()
	err = l.send(message{Restarts: restarts}, s.files.list()...)
	s.mu.Unlock()
	if err != nil {
		_ = cmd.Process.Kill() // it is most likely dead
	}
	stop, overdue, check := ctx.Done(), (<-chan time.Time)(nil), time.NewTicker(deathCheck)
	defer check.Stop()
	for dying, pending := false, reports; ; {
		select {
		case r := <-pending:
			if pending = nil; r.err == nil {
				if end.served, err = true, s.take(r, restarts); err != nil {
					_ = cmd.Process.Kill() // it may be dead
					return end, err
				}
			}
		case <-stop:
			stop, overdue = nil, time.After(stopPatience)
			_ = l.send(message{Stop: true}) // else it is dead
		case <-overdue:
			_ = cmd.Process.Kill() // it may be dead
		case <-check.C:
			if dying {
				return ending{served: end.served, killed: true, cause: "killed or crashed, with a thread that is still in the kernel", reaped: reaped}, nil
			}
			dying = fs.IsDying(cmd.Process.Pid)
		case <-reaped:
			if pending != nil { // it may have died just after it was ready
				if r := <-pending; r.err == nil {
					end.served, err = true, s.take(r, restarts)
				}
			}
			state := cmd.ProcessState
			end.clean, end.reported, end.cause = state.Success(), state.ExitCode() == 1, state.String()
			end.killed = wasKilled(state)
			return end, err
		}
	}
}

type report struct {
	message
	files []*os.File
	err   error
}

func (s *supervisor) take(r report, restarts int) error {
	s.mu.Lock()
	old := s.files
	s.files = filesOf(r.files)
	s.mu.Unlock()
	old.Metrics.Close() // it may be nil
	if old.Mount.Close(); restarts > 0 {
		return nil
	}
	s.crash.close()
	defer debug.FreeOSMemory()
	return s.ready(string(r.Point), string(r.LogPath))
}

// settleEnvironment makes the paths in it hold for a server that starts in another directory.
func settleEnvironment() {
	for _, name := range []string{"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE", "SSL_CERT_FILE"} {
		if path := os.Getenv(name); path != "" && !filepath.IsAbs(path) {
			if cwd, err := unix.Getwd(); err == nil {
				_ = os.Setenv(name, cwd+"/"+path) // neither holds a NUL
			}
		}
	}
}

// startServer starts a server. Only the first one gets our standard input and the crash report.
func startServer(first bool, crash crashReport) (*exec.Cmd, link, error) {
	cmd := again()
	if first {
		cmd.Stdin = os.Stdin
		stopSharing := crash.shareWith(cmd)
		defer stopSharing()
	}
	fd, err := startLinked(cmd, serverVariable, unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, link{}, err
	}
	l, err := openLink(fd)
	if err != nil {
		_ = cmd.Process.Kill() // it may be dead
		_ = cmd.Wait()
	}
	return cmd, l, err
}
