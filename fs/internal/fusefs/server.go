// Package fusefs serves a view over a FUSE connection. It only translates, and
// is the only importer of go-fuse.
//
// Round trips to the daemon are nearly the whole cost of a small file, so the
// kernel is told to cache everything for good and to skip opens and flushes.
package fusefs

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime/debug"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/fs/internal/view"
)

// MaxRead is the largest read that the connection must be mounted to allow.
const MaxRead = 256 << 10

// Counters are what the server has done so far.
type Counters struct {
	ServedBytes  atomic.Int64 // of members
	ReadRequests atomic.Int64 // for members
	ReadErrors   atomic.Int64
}

// Config is what a server needs.
type Config struct {
	Tree     *view.Tree
	Counters *Counters
	Log      *slog.Logger

	// Baseline does without every optional feature of the kernel.
	Baseline bool
}

// optional lists the capabilities that are used where the kernel offers them.
const optional = fuse.CAP_NO_OPEN_SUPPORT | fuse.CAP_NO_OPENDIR_SUPPORT | fuse.CAP_READDIRPLUS | fuse.CAP_READDIRPLUS_AUTO |
	fuse.CAP_PARALLEL_DIROPS | fuse.CAP_MAX_PAGES | fuse.CAP_CACHE_SYMLINKS | fuse.CAP_EXPLICIT_INVAL_DATA | fuse.CAP_ASYNC_READ

// Start answers the kernel on the connection fd, which it takes over. The
// channel is closed when the connection has ended and no request is left.
func Start(fd int, cfg Config) (<-chan struct{}, error) {
	a := &adapter{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), Config: cfg, given: newGiven(),
		owner: fuse.Owner{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())},
	}
	options := &fuse.MountOptions{
		MaxWrite: MaxRead, MaxBackground: 64, MaxInflightRequestBytes: 128 * MaxRead,
		ExtraCapabilities: optional, DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		ExplicitDataCacheControl: true, DisableXAttrs: true,
		// Data cannot be spliced from a shard: it must be checked after it is read.
		DisableSplice: true,
		// go-fuse logs opcodes that it does not know and replies to readers that have died.
		Logger: log.New(io.Discard, "", 0),
		PanicHandler: func(cause any) fuse.Status {
			return a.fail(fmt.Errorf("internal error: %v: %s", cause, debug.Stack()))
		},
	}
	if cfg.Baseline {
		options.DisabledCapabilities |= optional
	}
	server, err := fuse.NewServer(a, fmt.Sprintf("/dev/fd/%d", fd), options)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		server.Serve()
	}()
	return done, nil
}
