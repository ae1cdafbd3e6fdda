package fuse

import (
	"context"
	"errors"
	"time"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// From include/uapi/linux/fuse.h, which go-fuse does not export.
const (
	opLookup    = 1
	opRead      = 15
	opInterrupt = 36
	opIoctl     = 39

	notifyInvalidate      = 2
	notifyInvalidateEntry = 3
	notifyStore           = 4
	notifyResend          = 7
	ioctlOnDirectory      = 1 << 4
)

const (
	inHeaderSize  = int(unsafe.Sizeof(gofuse.InHeader{}))
	outHeaderSize = int(unsafe.Sizeof(gofuse.OutHeader{}))
	entrySize     = int(unsafe.Sizeof(gofuse.EntryOut{}))
	storeSize     = int(unsafe.Sizeof(gofuse.NotifyStoreOut{}))

	// bufferSize leaves room for the headers around the largest read or write.
	bufferSize = MaxRead + 64<<10
)

// A worker serves one request at a time. It decodes lookups, reads and the ioctl of isatty itself,
// since every file costs those, and leaves the others to go-fuse.
type worker struct {
	*server

	// These are mapped and not on the heap, so that only the pages in use count.
	memory, in, out []byte

	gaveData bool // the latest request brought the kernel a member's bytes

	reader *view.Reader

	// These are for a request that needs remote storage. See waiting.go.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	waiter   *waiter
	hasSlot  bool
	resumes  *cache.Deferred // what the previous attempt at the request returned
	deferred deferral        // what this attempt returned
}

func newWorker(s *server) (*worker, error) {
	memory, err := unix.Mmap(-1, 0, 2*bufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	// A request that the kernel copies into an untouched page fails if we are killed just then.
	memory[0] = 1
	w := &worker{server: s, memory: memory, in: memory[:bufferSize], out: memory[bufferSize:]}
	w.reader = s.adapter.Tree.NewReader(w)
	w.renewContext()
	return w, nil
}

func (w *worker) close() { _ = unix.Munmap(w.memory) }

// at casts the start of a buffer to a message.
func at[T any](buffer []byte) *T { return (*T)(unsafe.Pointer(unsafe.SliceData(buffer))) }

// load copies a request that was received earlier into the worker's buffer.
func (w *worker) load(request []byte) []byte { return w.in[:copy(w.in, request)] }

// write sends a reply, or with unique 0 a notification, whose body is in w.out.
func (w *worker) write(unique uint64, code int32, size int) error {
	*at[gofuse.OutHeader](w.out) = gofuse.OutHeader{Length: uint32(outHeaderSize + size), Status: code, Unique: unique}
	_, err := unix.Write(w.fd, w.out[:outHeaderSize+size])
	return err
}

func (w *worker) reply(request []byte, size int, status gofuse.Status) {
	if size < 0 {
		return
	}
	if !status.Ok() {
		size = 0
	}
	// This fails only if the reader has gone, or the whole mount.
	_ = w.write(at[gofuse.InHeader](request).Unique, -int32(status), size)
}

// replyError answers a request without a worker's buffer.
func (s *server) replyError(unique uint64, status gofuse.Status) {
	header := make([]byte, outHeaderSize)
	*at[gofuse.OutHeader](header) = gofuse.OutHeader{Length: uint32(outHeaderSize), Status: -int32(status), Unique: unique}
	_, _ = unix.Write(s.fd, header) // as in reply
}

// finish answers a request that has been dispatched, unless it was deferred.
func (w *worker) finish(request []byte, size int, status gofuse.Status, took time.Duration) {
	if w.deferred == nil {
		if w.gaveData {
			w.adapter.Counters.Latencies.Add(took)
		}
		w.reply(request, size, status)
	}
	w.gaveData = false
	if w.waiter != nil {
		w.endWait(request)
	}
	w.adapter.ahead.prepare()
	w.adapter.policies.Evict()
}

// statusOf takes the result of a lookup or a read, and notes if that was deferred.
func (w *worker) statusOf(err error) gofuse.Status {
	if err == nil {
		return gofuse.OK
	}
	deferred, ok := errors.AsType[*cache.Deferred](err)
	if ok {
		w.deferred = deferred
		return gofuse.EAGAIN // it is never sent
	}
	if pending, ok := errors.AsType[*ondemand.Pending](err); ok {
		return w.deferUntil(pending)
	}
	return w.adapter.fail(err)
}

func (w *worker) deferUntil(scanned *ondemand.Pending) gofuse.Status {
	w.MayWait() // so that the request ends if its reader is killed
	w.deferred = scanned
	return gofuse.EAGAIN
}

// deferIfScanning takes the status of a request that go-fuse has handled, which cannot hand on an error.
// So the node is asked again for the scan that it waits for. If that has just ended, the wait is empty.
func (w *worker) deferIfScanning(n index.Node, status gofuse.Status) gofuse.Status {
	if status != gofuse.EAGAIN {
		return status
	}
	return w.deferUntil(w.adapter.Tree.PendingFor(n))
}

// dispatch puts the body of the reply in w.out and returns its size, which is
// negative for a request that takes no reply.
func (w *worker) dispatch(request []byte) (size int, status gofuse.Status) {
	defer func() {
		cause := recover()
		if cause != nil {
			size = 0
			status = w.adapter.failPanic(cause)
		}
	}()
	header := at[gofuse.InHeader](request)
	body := w.out[outHeaderSize:]
	w.reader.Thread = int(header.Pid)
	switch header.Opcode {
	case opLookup:
		entry := at[gofuse.EntryOut](body)
		*entry = gofuse.EntryOut{}
		name := unsafe.String(&request[inHeaderSize], len(request)-inHeaderSize-1)
		return entrySize, w.statusOf(w.lookup(index.Node(header.NodeId), name, entry))
	case opRead:
		in := at[gofuse.ReadIn](request)
		w.gaveData = view.IsData(index.Node(in.NodeId))
		n, err := w.read(in.NodeId, body[:in.Size], in.Offset)
		return n, w.statusOf(err)
	case opIoctl:
		in := at[gofuse.IoctlIn](request)
		if isTerminalCheck(in.Cmd) && in.Flags&ioctlOnDirectory == 0 {
			node := index.Node(in.NodeId)
			if view.IsData(node) && !w.adapter.Baseline {
				w.gaveData = w.adapter.policies.Push(w.ctx, node, w.reader, w)
			}
			return 0, gofuse.Status(unix.ENOTTY)
		}
	case opInterrupt:
		// The kernel sends this for any signal to a reader, who would take a failed read for
		// damage. ENOSYS makes it send no more. Readers that were killed are found by waiters.
		return 0, gofuse.ENOSYS
	}
	n, status := w.protocol.HandleRequest([][]byte{request}, [][]byte{w.out})
	if !status.Ok() {
		return 0, w.deferIfScanning(index.Node(header.NodeId), status)
	}
	return n - outHeaderSize, w.deferIfScanning(index.Node(header.NodeId), gofuse.Status(-at[gofuse.OutHeader](w.out).Status))
}
