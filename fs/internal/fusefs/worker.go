package fusefs

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// From include/uapi/linux/fuse.h, which go-fuse does not export.
const (
	opLookup    = 1
	opRead      = 15
	opInterrupt = 36
	opIoctl     = 39

	notifyInvalidate = 2
	notifyStore      = 4
	notifyResend     = 7
	ioctlOnDirectory = 1 << 4
)

const (
	inHeaderSize  = int(unsafe.Sizeof(fuse.InHeader{}))
	outHeaderSize = int(unsafe.Sizeof(fuse.OutHeader{}))
	entrySize     = int(unsafe.Sizeof(fuse.EntryOut{}))
	storeSize     = int(unsafe.Sizeof(fuse.NotifyStoreOut{}))

	// bufferSize leaves room for the headers around the largest read or write.
	bufferSize = MaxRead + 64<<10
)

// A worker serves one request at a time. It decodes the three that every file
// costs, and leaves the others to go-fuse.
type worker struct {
	*server

	// These are mapped and not on the heap, so that only the pages in use count.
	memory, in, out []byte

	gaveData bool // the latest request brought the kernel a member's bytes

	// These are for a request that needs remote storage. See waiting.go.
	waiting  view.Waiting
	cancel   context.CancelCauseFunc // ends waiting.Context
	waiter   *waiter
	hasSlot  bool
	deferred *cache.Deferred
}

func newWorker(s *server) (*worker, error) {
	memory, err := unix.Mmap(-1, 0, 2*bufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	// A request that the kernel copies into an untouched page fails if we are killed just then.
	memory[0] = 1
	w := &worker{server: s, memory: memory, in: memory[:bufferSize], out: memory[bufferSize:]}
	w.waiting.Waiter = w
	w.renewContext()
	return w, nil
}

func (w *worker) close() { _ = unix.Munmap(w.memory) }

// at views the start of one of a worker's buffers as a message.
func at[T any](buffer []byte) *T { return (*T)(unsafe.Pointer(unsafe.SliceData(buffer))) }

func (w *worker) receive() ([]byte, error) {
	for {
		n, err := unix.Read(w.fd, w.in)
		if err == nil {
			return w.in[:n], nil
		}
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
}

// send writes a reply, or with unique 0 a notification, whose body is in w.out.
func (w *worker) send(unique uint64, code int32, size int) error {
	*at[fuse.OutHeader](w.out) = fuse.OutHeader{Length: uint32(outHeaderSize + size), Status: code, Unique: unique}
	_, err := unix.Write(w.fd, w.out[:outHeaderSize+size])
	return err
}

func (w *worker) reply(request []byte, size int, status fuse.Status) {
	if size < 0 {
		return
	}
	if !status.Ok() {
		size = 0
	}
	// This fails only if the reader has gone, or the whole mount.
	_ = w.send(at[fuse.InHeader](request).Unique, -int32(status), size)
}

// replyError answers a request without a worker's buffer.
func (s *server) replyError(unique uint64, status fuse.Status) {
	header := make([]byte, outHeaderSize)
	*at[fuse.OutHeader](header) = fuse.OutHeader{Length: uint32(outHeaderSize), Status: -int32(status), Unique: unique}
	_, _ = unix.Write(s.fd, header) // as in reply
}

// finish answers a request that has been dispatched, unless it was deferred.
func (w *worker) finish(request []byte, size int, status fuse.Status, took time.Duration) {
	if w.deferred == nil {
		if w.gaveData {
			w.adapter.Counters.Latencies.add(took)
		}
		w.reply(request, size, status)
	}
	w.gaveData = false
	if w.waiter != nil {
		w.endWait(request)
	}
	w.dropBehind()
}

// statusOf takes the result of a lookup or a read, and notes if that was deferred.
func (w *worker) statusOf(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	deferred, ok := errors.AsType[*cache.Deferred](err)
	if ok {
		w.deferred = deferred
		return fuse.EAGAIN // it is never sent
	}
	return w.adapter.fail(err)
}

// dispatch puts the body of the reply in w.out and returns its size, which is
// negative for a request that takes no reply.
func (w *worker) dispatch(request []byte) (size int, status fuse.Status) {
	defer func() {
		if cause := recover(); cause != nil {
			size, status = 0, w.adapter.failPanic(cause)
		}
	}()
	header, body := at[fuse.InHeader](request), w.out[outHeaderSize:]
	switch header.Opcode {
	case opLookup:
		entry := at[fuse.EntryOut](body)
		*entry = fuse.EntryOut{}
		name := unsafe.String(&request[inHeaderSize], len(request)-inHeaderSize-1)
		return entrySize, w.statusOf(w.adapter.lookup(header, name, entry, &w.waiting))
	case opRead:
		in := at[fuse.ReadIn](request)
		w.gaveData = view.IsData(index.Node(in.NodeId))
		n, err := w.adapter.read(in.NodeId, body[:in.Size], in.Offset, &w.waiting)
		return n, w.statusOf(err)
	case opIoctl:
		in := at[fuse.IoctlIn](request)
		if isTerminalCheck(in.Cmd) && in.Flags&ioctlOnDirectory == 0 {
			w.push(index.Node(in.NodeId))
			return 0, fuse.Status(unix.ENOTTY)
		}
	case opInterrupt:
		// Any signal to a reader sends one, and the reader would take a failed read
		// for damage. This answer makes the kernel send no more. waiters finds the
		// readers that have been killed.
		return 0, fuse.ENOSYS
	}
	n, status := w.protocol.HandleRequest([][]byte{request}, [][]byte{w.out})
	if !status.Ok() {
		return 0, status
	}
	return n - outHeaderSize, fuse.Status(-at[fuse.OutHeader](w.out).Status)
}
