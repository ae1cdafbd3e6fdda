// Package fusefs serves a view over a FUSE connection. It only translates, and
// is the only importer of go-fuse.
//
// Round trips to the daemon are nearly the whole cost of a small file, so the
// kernel is told to cache everything for good and to skip opens and flushes.
package fusefs

import (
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
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// MaxRead is the largest read that the connection must be mounted to allow.
const MaxRead = 256 << 10

// Counters are what the server has done so far.
type Counters struct {
	ServedBytes  atomic.Int64 // of members
	ReadRequests atomic.Int64 // for members
	ReadErrors   atomic.Int64
	Latencies    Latencies // of reads and pushes that readers waited for
}

// Config is what a server needs.
type Config struct {
	Tree     *view.Tree
	Counters *Counters
	Log      *slog.Logger

	// Point is where the connection is mounted.
	Point string

	// Roomy says that the kernel has memory for an entry of every file. It is
	// then primed with them.
	Roomy bool

	// Remote says that reads may have to wait for a network.
	Remote bool

	// Streaming reports whether the latest read was part of a run that is too long
	// for the kernel to cache.
	Streaming func() bool

	// Filling reports whether a shuffle's shards are being fetched, and the kernel
	// has room for their members.
	Filling func() bool

	// Interrupt is called when the connection has ended, to fail the reads that
	// still wait for storage.
	Interrupt func()

	// Every file has this owner, and lacks the permissions in Umask.
	UID, GID uint32
	Umask    fs.FileMode

	// Status and DaemonPID are what other processes are told.
	Status    func() []byte
	DaemonPID int

	// Greeting is what Start returned, if an earlier server has had the connection.
	Greeting []byte
	Restarts int

	// Baseline does without every optional feature of the kernel.
	Baseline bool
}

// optional lists the capabilities that are used where the kernel offers them.
const optional = fuse.CAP_NO_OPEN_SUPPORT | fuse.CAP_NO_OPENDIR_SUPPORT | fuse.CAP_READDIRPLUS | fuse.CAP_READDIRPLUS_AUTO |
	fuse.CAP_PARALLEL_DIROPS | fuse.CAP_MAX_PAGES | fuse.CAP_CACHE_SYMLINKS | fuse.CAP_EXPLICIT_INVAL_DATA | fuse.CAP_ASYNC_READ

// A server reads requests from the connection with a crew of workers. go-fuse's
// own loop starts a goroutine for most requests and allocates for each; on small
// files that costs a quarter of the throughput.
type server struct {
	fd       int
	adapter  *adapter
	protocol *fuse.ProtocolServer
	crew     *crew

	waiters      *waiters
	resuming     sync.WaitGroup // a goroutine for each deferred request
	spareWorkers chan *worker   // for those
}

// Start answers the kernel on a connection, and returns its first request. The channel
// is closed when the connection has ended and no request is left.
func Start(connection *os.File, cfg Config) (init []byte, _ <-chan struct{}, err error) {
	a := &adapter{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), Config: cfg, given: newGiven(), filling: make(chan struct{}, 1),
		snapshots: snapshots{tree: cfg.Tree, server: uint64(cfg.Restarts)},
	}
	options := &fuse.MountOptions{
		MaxWrite: MaxRead, MaxBackground: maxWorkers / 2,
		ExtraCapabilities: optional, DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		ExplicitDataCacheControl: true, DisableXAttrs: true,
		Logger:       log.New(io.Discard, "", 0), // it would log each opcode that it does not know
		PanicHandler: a.failPanic,
	}
	if cfg.Remote {
		// The kernel lowers both for a user without CAP_SYS_ADMIN, to about 330 for each GiB of memory.
		options.MaxBackground = maxRemoteBackground
		options.CongestionThreshold = maxRemoteBackground
	}
	if cfg.Baseline {
		options.DisabledCapabilities |= optional
	} else if cfg.Roomy {
		options.DisabledCapabilities |= fuse.CAP_READDIRPLUS_AUTO
	}
	s := &server{
		fd: int(connection.Fd()), adapter: a, protocol: fuse.NewProtocolServer(a, options),
		waiters: newWaiters(stateOfThread), spareWorkers: make(chan *worker, maxParked),
	}
	if init, err = s.handshake(); err != nil {
		return nil, nil, err
	}
	s.crew = newCrew(min(runtime.NumCPU(), 16), s.work)
	var helpers sync.WaitGroup
	helpers.Go(func() { s.waiters.watch(s.crew.dismissed) })
	if cfg.Roomy && a.offered&fuse.CAP_READDIRPLUS != 0 {
		a.primer = newPrimer(cfg.Tree, cfg.Point, func(dir index.Node) { s.invalidate(stretch{node: dir}) })
		started := make(chan struct{})
		helpers.Go(func() { a.primer.run(s.crew.dismissed, started) })
		<-started
		helpers.Go(s.stock)
	}
	s.crew.add()
	done := make(chan struct{})
	go func() {
		<-s.crew.dismissed
		cfg.Interrupt()
		s.crew.wait()
		s.resuming.Wait()
		s.closeSpareWorkers()
		helpers.Wait()
		runtime.KeepAlive(connection)
		close(done)
	}()
	return init, done, nil
}

// handshake answers INIT, which is the first request of every connection. A later server
// only reads it again.
func (s *server) handshake() (init []byte, err error) {
	w, err := newWorker(s)
	if err != nil {
		return nil, err
	}
	defer w.close()
	request := w.in[:copy(w.in, s.adapter.Greeting)]
	if len(request) == 0 {
		if request, err = w.receive(); err != nil {
			return nil, err
		}
	}
	if init = slices.Clone(request); !s.adapter.Baseline {
		s.adapter.offered = uint64(at[fuse.InitIn](request).Flags)
	}
	size, status := w.dispatch(request)
	if len(s.adapter.Greeting) == 0 {
		w.reply(request, size, status)
	}
	if !status.Ok() {
		return nil, fmt.Errorf("the kernel's FUSE is too old: %v", status)
	}
	return init, nil
}

func (s *server) work() {
	w, err := newWorker(s)
	if err != nil {
		s.adapter.Log.Error("cannot add a worker: " + err.Error())
		s.crew.resign()
		return
	}
	defer w.close()
	for s.crew.ready() {
		request, err := w.receive()
		if err != nil {
			if !errors.Is(err, unix.ENODEV) {
				s.adapter.Log.Error("the connection to the kernel failed: " + err.Error())
			}
			s.crew.dismiss()
			return
		}
		began := s.crew.begin()
		size, status := w.dispatch(request)
		// The reply is not timed, since the reader that it wakes may take the core.
		took := s.crew.finish(began)
		w.finish(request, size, status, took)
	}
}
