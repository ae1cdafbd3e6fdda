package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"shardfs/cmd/internal/daemon"
	"shardfs/cmd/internal/metrics"
	"shardfs/fs"
)

// Three processes run the same command line, each started by the one before:
//
//  1. The command that the user ran. It returns once the mount is ready.
//  2. The supervisor, which holds what a new server would need.
//  3. The server, which opens the dataset and answers the kernel.
//
// In the foreground, the user's command is the supervisor itself.

func (c *mountCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args[:len(args)-1]
	c.cfg.MountPoint = args[len(args)-1]
	if c.ownCredentials {
		c.cfg.Env = environment()
	}
	child := daemon.Self()
	switch {
	case c.server != nil: // the server
		return c.serve(ctx)
	case child != nil: // the supervisor
		return c.superviseDetached(ctx, child)
	case !c.foreground: // the user's command
		return daemon.Spawn(ctx, c.cfg.MountPoint)
	}
	return daemon.Supervise(ctx, c.log, daemon.Foreground, func(point, _ string) error {
		c.log.Info("mounted on " + point)
		if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
			c.log.Warn(fmt.Sprintf("cannot tell systemd that the mount is ready: %v", err))
		}
		return nil
	})
}

func environment() map[string]string {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

// resume runs a server that replaces another. It parses no flag and no SHARDFS_ variable: the
// mount's description is in the handover.
func (a *app) resume(ctx context.Context) error {
	c := &mountCommand{app: a, foreground: a.server.Mode == daemon.Foreground}
	c.cfg.MountPoint = a.server.Point
	return c.serve(ctx)
}

func (c *mountCommand) superviseDetached(ctx context.Context, child *daemon.Child) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// If the command that the user ran ends before the mount is ready, the mount is given up.
	stopWatchingParent := context.AfterFunc(child.WhileAwaited(ctx), cancel)
	return daemon.Supervise(ctx, c.log, daemon.Detached, func(point, logPath string) error {
		if err := c.leaveCaller(point, logPath); err != nil {
			return err
		}
		c.log.Info("mounted on " + point)
		stopWatchingParent()
		return child.Ready()
	})
}

// leaveCaller gives up what a detached process still shares with the command that started
// it. From then on its messages go to the log.
func (c *mountCommand) leaveCaller(point, logPath string) error {
	err := daemon.LeaveAutomounter(point)
	if err != nil {
		return err
	}
	c.console.Stamp(func() { daemon.TrimLog(logPath) })
	return daemon.ReleaseCaller(logPath)
}

// lingerTime is how long files that are still open are served after a signal.
const lingerTime = time.Second

func (c *mountCommand) serve(ctx context.Context) error {
	server := c.server
	ctx, orphaned := server.Watch(ctx)
	mount, err := c.start(ctx, server, orphaned)
	switch {
	case errors.Is(err, fs.ErrAlreadyMounted):
		c.log.Warn(c.cfg.MountPoint + " is mounted already, and keeps its shards and options; to change those, unmount it first")
		return nil
	case errors.Is(err, fs.ErrUnmounted):
		c.log.Info("the mount has been removed")
		return nil
	case err != nil && server.Restarts == 0:
		return c.explainFailedStart(err, orphaned)
	case err != nil:
		return err
	}
	stopMetrics, err := c.announce(mount, server)
	if errors.Is(err, fs.ErrUnmounted) {
		return nil
	}
	if err != nil && server.Restarts == 0 {
		_ = mount.Detach() // the first error is the one to report
		return c.explainFailedStart(err, orphaned)
	}
	if err != nil {
		return err
	}
	defer stopMetrics()
	daemon.Tune(mount.Config().Cache.Memory+mount.Overhead(), mount.Memory())
	if !c.awaitStop(ctx, mount, orphaned) {
		return nil
	}
	if err := mount.Detach(); err != nil {
		return fmt.Errorf("cannot unmount %s: %w", mount.Point(), err)
	}
	select {
	case <-mount.Done():
	case <-time.After(lingerTime):
	}
	return nil
}

// awaitStop returns true when the server is to unmount, or false when the mount is gone already.
func (c *mountCommand) awaitStop(ctx context.Context, mount *fs.Mount, orphaned <-chan struct{}) bool {
	for {
		select {
		case <-mount.Done():
			return false
		case <-ctx.Done():
			return true
		case <-orphaned:
			if c.foreground {
				return true
			}
			c.log.Warn("the supervisor has died, so a crash would now end the mount; mount again when that is convenient")
			orphaned = nil
		}
	}
}

// explainFailedStart returns the error to report when the first server has failed with err.
// If the supervisor has died, err is only a consequence of that.
func (c *mountCommand) explainFailedStart(err error, orphaned <-chan struct{}) error {
	select {
	case <-orphaned:
		if c.foreground {
			return daemon.ErrSupervisorKilled
		}
		return daemon.ErrReported // by the command that started the supervisor
	default:
		return err
	}
}

// start starts the mount, or resumes it.
func (c *mountCommand) start(ctx context.Context, server *daemon.Server, orphaned <-chan struct{}) (*fs.Mount, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-orphaned:
			if server.Restarts == 0 {
				cancel()
			}
		case <-ctx.Done():
		}
	}()
	c.cfg.Log = c.log
	c.cfg.LogFile = !c.foreground
	c.cfg.Supervisor = os.Getppid()
	if server.Restarts > 0 {
		if !c.foreground {
			c.console.Stamp(func() {})
		}
		return fs.Resume(ctx, c.cfg, server.Mount, server.Restarts)
	}
	stopRecording := daemon.RecordCrash()
	defer stopRecording()
	if c.metricsAddress != "" {
		listener, err := metrics.Listen(ctx, c.metricsAddress)
		if err != nil {
			return nil, err
		}
		server.Metrics = listener
	}
	c.cfg.Progress = c.console.Progress("indexing")
	defer c.console.EndProgress()
	defer daemon.BoundScan(c.cfg.Cache.Memory)()
	return fs.Start(ctx, c.cfg)
}

// announce hands the supervisor what the next server would need.
func (c *mountCommand) announce(mount *fs.Mount, server *daemon.Server) (stopMetrics func(), err error) {
	handover, err := mount.Handover()
	stopMetrics = func() {}
	if err == nil && server.Metrics != nil {
		stopMetrics, err = metrics.Serve(server.Metrics, mount.Activity)
	}
	if err != nil {
		return nil, err
	}
	logPath := mount.LogPath()
	switch {
	case c.foreground:
	case server.Restarts > 0: // it has inherited the supervisor's log
		c.console.Stamp(func() { daemon.TrimLog(logPath) })
	default:
		if logPath != "" {
			if err := daemon.NewLog(logPath); err != nil {
				c.log.Warn(fmt.Sprintf("cannot keep a log (%v); name another --cache-dir, or use --foreground", err))
				logPath = ""
			}
		}
		err = c.leaveCaller(mount.Point(), logPath)
	}
	if err == nil {
		err = server.Ready(mount.Point(), logPath, daemon.Files{Metrics: server.Metrics, Mount: handover})
	}
	return stopMetrics, err
}
