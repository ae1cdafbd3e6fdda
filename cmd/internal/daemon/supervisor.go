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
	// The supervisor gives up after maxDeaths within deathWindow, or after maxFailures servers in
	// a row have failed to start. The pause after such a failure starts at failurePause, and doubles.
	maxDeaths    = 50
	deathWindow  = 10 * time.Minute
	maxFailures  = 10
	failurePause = 250 * time.Millisecond

	// stopTimeout is how long a server may take to end when it is told to.
	stopTimeout = 5 * time.Second

	// A killed server cannot be waited for while one of its threads waits for an answer
	// that only the next can give, so it is looked at this often as well.
	deathCheck = 200 * time.Millisecond
)

// A Mode says whether a mount's processes stay attached to their caller.
type Mode int

// The modes.
const (
	Foreground Mode = iota
	Detached
)

type supervisor struct {
	log   *slog.Logger
	mode  Mode
	ready func(point, logPath string) error
	crash crashReport // of the first server, until the mount is ready
	point []byte      // once the mount is ready

	mu    sync.Mutex // guards files
	files Files
}

// Supervise runs this command line as a server, and again whenever that dies, until the
// mount is gone. It calls ready when the mount is first usable.
func Supervise(ctx context.Context, log *slog.Logger, mode Mode, ready func(point, logPath string) error) error {
	s := &supervisor{log: log, mode: mode, ready: ready, crash: newCrashReport()}
	defer s.crash.close()
	makeEnvironmentAbsolute()
	var deaths deathRecord
	for restarts := 0; ; restarts++ {
		end, err := s.run(ctx, restarts)
		switch {
		case err == nil && end.clean:
			return s.detach()
		case err != nil && restarts == 0:
			return errors.Join(err, s.detach())
		case s.files.Mount == nil:
			return s.explainEarlyDeath(ctx, end)
		case ctx.Err() != nil || s.files.Mount.HasEnded():
			return s.detach()
		case err != nil:
			end.cause = err.Error()
		}
		pause, err := deaths.add(end)
		if err != nil {
			s.withHandover(fs.Handover.Abandon)
			return err
		}
		s.interrupted(end)
		if pause > 0 {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return s.detach()
			}
		}
	}
}

// explainEarlyDeath returns the error for a first server that has ended before the mount was ready.
func (s *supervisor) explainEarlyDeath(ctx context.Context, end ending) error {
	switch {
	case end.reported:
		return ErrReported
	case s.crash.showsOutOfMemory():
		return errServerOutOfMemory
	case end.killed && ctx.Err() == nil:
		return errServerKilled
	}
	return errors.Join(ctx.Err(), fmt.Errorf("the daemon died before the mount was ready: %s", end.cause))
}

// A deathRecord decides whether and when another server is started.
type deathRecord struct {
	times    []time.Time // within deathWindow
	failures int         // servers in a row that have failed to start
}

// add returns the pause before the next server, or an error if there is to be none.
func (r *deathRecord) add(end ending) (pause time.Duration, err error) {
	r.failures++
	if end.served || end.killed {
		r.failures = 0
	}
	r.times = slices.DeleteFunc(r.times, func(at time.Time) bool { return time.Since(at) > deathWindow })
	r.times = append(r.times, time.Now())
	switch {
	case r.failures == maxFailures || len(r.times) == maxDeaths:
		return 0, fmt.Errorf("giving up: the server has died %d times in %v (%s), and the mount now fails every read; "+
			"put right the cause above, and mount again", len(r.times), time.Since(r.times[0]).Round(time.Second), end.cause)
	case r.failures > 0:
		return failurePause << (r.failures - 1), nil
	}
	return 0, nil
}

func (s *supervisor) withHandover(use func(fs.Handover)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files.Mount != nil {
		use(s.files.Mount)
	}
}

func (s *supervisor) detach() (err error) {
	s.withHandover(func(h fs.Handover) {
		err = h.Detach()
		h.Abandon()
	})
	return err
}

// interrupted readies the mount for the next server.
func (s *supervisor) interrupted(end ending) {
	resent := false
	s.withHandover(func(h fs.Handover) { resent = h.Interrupted() })
	if !resent {
		s.log.Error(fmt.Sprintf("the server has died (%s); this kernel cannot resend its requests, "+
			"so open files fail and the mount is made anew", end.cause))
		return
	}
	s.log.Error(fmt.Sprintf("the server has died (%s); starting another", end.cause))
	if end.reaped != nil {
		// One of its threads may still take a request from the kernel, and die with it.
		go func() {
			<-end.reaped
			s.withHandover(func(h fs.Handover) { h.Interrupted() })
		}()
	}
}

// An ending is how a server has ended.
type ending struct {
	served   bool // it had the mount ready
	clean    bool // its exit status is 0
	reported bool // it has logged why it failed
	killed   bool
	cause    string

	// reaped is closed when the last of its threads is gone. It is nil if that is so already.
	reaped <-chan struct{}
}

// A readiness is what a server sends when the mount is ready, or the error if it never does.
type readiness struct {
	message
	files []*os.File
	err   error
}

// run starts one server, and returns once that has died.
func (s *supervisor) run(ctx context.Context, restarts int) (end ending, err error) {
	cmd, l, err := startServer(restarts == 0, s.crash)
	if err != nil {
		return end, fmt.Errorf("cannot start the server: %w", err)
	}
	defer l.conn.Close()
	kill := func() { _ = cmd.Process.Kill() } // it may be dead already
	reaped := make(chan struct{})
	go func() {
		_ = cmd.Wait() // cmd.ProcessState has the result
		close(reaped)
	}()
	ready := make(chan readiness, 1)
	go func() {
		m, files, err := l.receive()
		ready <- readiness{m, files, err}
	}()
	s.mu.Lock()
	err = l.send(message{Restarts: restarts, Mode: s.mode, Point: s.point}, s.files.list()...)
	s.mu.Unlock()
	if err != nil {
		kill()
	}

	// Each of these channels is nil while its event is not expected.
	pending := ready
	stop := ctx.Done()
	var stopOverdue <-chan time.Time

	check := time.Tick(deathCheck)
	wasDying := false
	for {
		select {
		case r := <-pending:
			pending = nil
			if r.err != nil {
				continue
			}
			end.served = true
			err = s.takeFiles(r, restarts)
			if err != nil {
				kill()
				return end, err
			}
		case <-stop:
			stop = nil
			stopOverdue = time.After(stopTimeout)
			_ = l.send(message{Stop: true}) // this fails only if it is dead
		case <-stopOverdue:
			kill()
		case <-check:
			if wasDying {
				const cause = "killed or crashed, with a thread that is still in the kernel"
				return ending{served: end.served, killed: true, cause: cause, reaped: reaped}, nil
			}
			wasDying = fs.IsDying(cmd.Process.Pid)
		case <-reaped:
			if pending != nil { // it may have died just after it was ready
				r := <-pending
				if r.err == nil {
					end.served = true
					err = s.takeFiles(r, restarts)
				}
			}
			state := cmd.ProcessState
			end.clean = state.Success()
			end.reported = state.ExitCode() == 1
			end.killed = wasKilled(state)
			end.cause = state.String()
			return end, err
		}
	}
}

// takeFiles keeps a server's files in place of its predecessor's. For the first server it calls s.ready.
func (s *supervisor) takeFiles(r readiness, restarts int) error {
	s.mu.Lock()
	old := s.files
	s.files = filesOf(r.files)
	s.mu.Unlock()
	old.Metrics.Close() // it may be nil
	old.Mount.Close()
	s.point = r.Point
	if restarts > 0 {
		return nil
	}
	s.crash.close()
	defer debug.FreeOSMemory()
	return s.ready(string(r.Point), string(r.LogPath))
}

// makeEnvironmentAbsolute makes the paths in the environment hold for a server that starts in another directory.
func makeEnvironmentAbsolute() {
	names := []string{
		"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE", "SSL_CERT_FILE",
		"GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_CONFIG_DIR",
		"HF_TOKEN_PATH", "HF_HOME",
	}
	for _, name := range names {
		path := os.Getenv(name)
		if path != "" && !filepath.IsAbs(path) {
			cwd, err := unix.Getwd()
			if err == nil {
				_ = os.Setenv(name, cwd+"/"+path) // neither holds a NUL
			}
		}
	}
}

// startServer starts a server. Only the first one gets our standard input and the crash report.
func startServer(first bool, crash crashReport) (*exec.Cmd, link, error) {
	cmd := selfCommand()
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
