// Package fuse translates between the FUSE protocol and a view.Tree. It owns the connection's
// workers and buffers, and is the only importer of go-fuse. It does not mount (mountpoint),
// and does not decide what the kernel is given ahead of its requests (kernelcache).
//
// Round trips to the daemon are nearly the whole cost of a small file, so the kernel is told
// to cache everything for good, and to skip opens and flushes.
package fuse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/frontend"
	"shardfs/fs/internal/kernelcache"
	"shardfs/fs/internal/view"
)

// MaxRead is the largest read that the connection must be mounted to allow.
const MaxRead = 256 << 10

// Config is what a server needs.
type Config struct {
	Tree     *view.Tree
	Pattern  kernelcache.Pattern
	Counters *frontend.Counters
	TopWalk  *frontend.TopWalk // may be nil
	Log      *slog.Logger

	// Point is where the connection is mounted.
	Point string

	// Prime says that the kernel has the memory to be primed with an entry for every file.
	Prime bool

	// Remote says that reads may have to wait for a network.
	Remote bool

	// Interrupt is called when the connection has ended, to fail the reads that still wait for storage.
	Interrupt func()

	// Every file has this owner, and lacks the permissions in Umask.
	UID, GID uint32
	Umask    fs.FileMode

	// Status and DaemonPID are what other processes are told.
	Status    func() []byte
	DaemonPID int

	// EarlierInit is what Start returned, if an earlier server has had the connection.
	EarlierInit []byte
	Restarts    int

	// Baseline does without every optional feature of the kernel.
	Baseline bool
}

// optional lists the capabilities that are used where the kernel offers them.
const optional = gofuse.CAP_NO_OPEN_SUPPORT | gofuse.CAP_NO_OPENDIR_SUPPORT | gofuse.CAP_READDIRPLUS |
	gofuse.CAP_READDIRPLUS_AUTO | gofuse.CAP_PARALLEL_DIROPS | gofuse.CAP_MAX_PAGES | gofuse.CAP_CACHE_SYMLINKS |
	gofuse.CAP_EXPLICIT_INVAL_DATA | gofuse.CAP_ASYNC_READ

// A server reads requests from the connection with a pool of workers. go-fuse's own loop
// starts a goroutine for most requests and allocates for each, which on small files costs a
// quarter of the throughput.
type server struct {
	fd       int
	adapter  *adapter
	protocol *gofuse.ProtocolServer
	pool     *workerPool

	waiters      *waiters
	resuming     sync.WaitGroup // a goroutine for each deferred request
	spareWorkers chan *worker   // for those goroutines
}

// Start serves a connection, and returns the kernel's INIT request, which a later server needs.
// The channel is closed when the connection has ended and no request is left.
func Start(connection *os.File, cfg Config) (init []byte, done <-chan struct{}, err error) {
	s := &server{fd: int(connection.Fd()), waiters: newWaiters(stateOfThread), spareWorkers: make(chan *worker, maxParked)}
	init, err = s.readInit(cfg.EarlierInit)
	if err != nil {
		return nil, nil, err
	}
	s.adapter = newAdapter(cfg, init, s)
	s.protocol = gofuse.NewProtocolServer(s.adapter, s.adapter.mountOptions())
	s.pool = newWorkerPool(min(runtime.NumCPU(), 16), s.work)
	if err := s.answerInit(init); err != nil {
		return nil, nil, err
	}
	stopHelpers := s.startHelpers()
	s.pool.add()
	ended := make(chan struct{})
	go func() {
		<-s.pool.stopped
		cfg.Interrupt()
		stopHelpers()
		s.pool.wait()
		s.resuming.Wait()
		s.closeSpareWorkers()
		runtime.KeepAlive(connection)
		close(ended)
	}()
	return init, ended, nil
}

func (a *adapter) mountOptions() *gofuse.MountOptions {
	options := &gofuse.MountOptions{
		MaxWrite:                 MaxRead,
		MaxBackground:            maxWorkers / 2,
		ExtraCapabilities:        optional,
		DisabledCapabilities:     gofuse.CAP_PASSTHROUGH,
		ExplicitDataCacheControl: true,
		DisableXAttrs:            true,
		Logger:                   log.New(io.Discard, "", 0), // it would log each opcode that it does not know
		PanicHandler:             a.failPanic,
	}
	if a.Remote {
		// The kernel lowers both for a user without CAP_SYS_ADMIN, to about 330 for each GiB of memory.
		options.MaxBackground = maxRemoteBackground
		options.CongestionThreshold = maxRemoteBackground
	}
	if a.Baseline {
		options.DisabledCapabilities |= optional
	} else if a.Prime {
		options.DisabledCapabilities |= gofuse.CAP_READDIRPLUS_AUTO
	}
	return options
}

// readInit returns the first request of the connection, unless an earlier server has read it.
func (s *server) readInit(earlier []byte) ([]byte, error) {
	if len(earlier) > 0 {
		return earlier, nil
	}
	request, err := s.receive(make([]byte, bufferSize))
	return slices.Clone(request), err
}

// answerInit negotiates the capabilities. A later server only repeats that to set up go-fuse.
func (s *server) answerInit(init []byte) error {
	w, err := newWorker(s)
	if err != nil {
		return err
	}
	defer w.close()
	request := w.load(init)
	size, status := w.dispatch(request)
	if len(s.adapter.EarlierInit) == 0 {
		w.reply(request, size, status)
	}
	if !status.Ok() {
		return fmt.Errorf("the kernel's FUSE is too old: %v", status)
	}
	return nil
}

// startHelpers starts the goroutines that work beside the pool. stop ends them and waits for them.
func (s *server) startHelpers() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	helpers.Go(func() { s.waiters.watch(ctx.Done()) })
	if s.adapter.canPrime() {
		policies := s.adapter.policies
		lister := startLister(s.adapter.Point)
		if lister != nil {
			helpers.Go(func() {
				defer lister.close()
				policies.Prime(ctx, lister)
			})
		}
		helpers.Go(func() {
			w, err := newWorker(s)
			if err != nil {
				return // readers then ask for each file themselves
			}
			defer w.close()
			policies.PushDuringFills(ctx, w.reader, w)
		})
	}
	return func() {
		cancel()
		helpers.Wait()
	}
}

// receive waits for the next request.
func (s *server) receive(buffer []byte) ([]byte, error) {
	for {
		n, err := unix.Read(s.fd, buffer)
		if err == nil {
			return buffer[:n], nil
		}
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
}

// work is the loop of one worker of the pool.
func (s *server) work() {
	w, err := newWorker(s)
	if err != nil {
		s.adapter.Log.Error("cannot add a worker: " + err.Error())
		s.pool.startFailed()
		return
	}
	defer w.close()
	for s.pool.ready() {
		request, err := s.receive(w.in)
		if err != nil {
			if !errors.Is(err, unix.ENODEV) {
				s.adapter.Log.Error("the connection to the kernel failed: " + err.Error())
			}
			s.pool.stop()
			return
		}
		began := s.pool.begin()
		size, status := w.dispatch(request)
		// The reply is not timed, since the reader that it wakes may take the core.
		took := s.pool.finish(began)
		w.finish(request, size, status, took)
	}
}
