package daemon

import (
	"context"
	"errors"
	"os"
	"strconv"

	"shardfs/fs"
)

// serverVariable holds a server's descriptor of its link.
const serverVariable = "_SHARDFS_SUPERVISOR_FD"

// A Server is this process, if a supervisor has started it.
type Server struct {
	link link

	Mode Mode

	// Restarts is 0 in the first server, which has no Point and none of the files.
	Restarts int
	Point    string
	Files
}

// Files are what a supervisor keeps for its next server.
type Files struct {
	Metrics *os.File // a listening socket, or nil
	Mount   fs.Handover
}

func (f Files) list() []*os.File { return append([]*os.File{f.Metrics}, f.Mount...) }

func filesOf(list []*os.File) Files {
	if len(list) == 0 {
		return Files{}
	}
	return Files{list[0], list[1:]}
}

// AsServer returns nil unless this process was started by Supervise.
func AsServer() (*Server, error) {
	fd, err := strconv.Atoi(os.Getenv(serverVariable))
	if err != nil {
		return nil, nil
	}
	_ = os.WriteFile("/proc/self/comm", []byte("shardfs"), 0) // else ps shows "exe"
	l, err := openLink(fd)
	if err != nil {
		return nil, err
	}
	m, files, err := l.receive()
	s := &Server{link: l, Mode: m.Mode, Restarts: m.Restarts, Point: string(m.Point), Files: filesOf(files)}
	return s, errors.Join(err, os.Unsetenv(serverVariable))
}

// Watch returns a context that ends when the supervisor wants the server to, and a
// channel that is closed if the supervisor has died.
func (s *Server) Watch(ctx context.Context) (_ context.Context, orphaned <-chan struct{}) {
	ctx, cancel := context.WithCancelCause(ctx)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for {
			m, _, err := s.link.receive()
			if err != nil {
				return
			}
			if m.Stop {
				cancel(nil)
			}
		}
	}()
	return ctx, gone
}

// Ready tells the supervisor that the mount is usable, and where the log is, if in a file.
func (s *Server) Ready(point, logPath string, files Files) error {
	err := s.link.send(message{Point: []byte(point), LogPath: []byte(logPath)}, files.list()...)
	if s.Restarts > 0 {
		return nil // the readers are better off with a server that has no supervisor
	}
	return err
}
