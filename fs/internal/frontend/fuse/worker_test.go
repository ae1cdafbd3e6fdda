package fuse

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/frontend"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

const (
	opGetAttr     = 3
	opOpen        = 14
	opStatFs      = 17
	opInit        = 26
	opReadDir     = 28
	opReadDirPlus = 44
)

// A session is a worker whose connection is a socket. The test plays the kernel at its other end.
type session struct {
	*worker
	t      *testing.T
	kernel int
	shards *fixture.Memory
	stats  func() []byte
	log    fixture.Log
}

type noPattern struct{}

func (noPattern) Streaming() bool { return false }
func (noPattern) Filling() bool   { return false }

func message[T any](body *T, opcode uint32, node index.Node) []byte {
	request := bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(body)), unsafe.Sizeof(*body)))
	*at[gofuse.InHeader](request) = gofuse.InHeader{Length: uint32(len(request)), Opcode: opcode, Unique: 1, NodeId: uint64(node)}
	return request
}

func newSession(t *testing.T) *session {
	s := &session{t: t, shards: fixture.InMemory(t, fixture.Tar("a.txt=hello", "empty.txt="))}
	tree, err := view.New(view.Config{
		Index: s.shards.Index, Shards: s.shards.Shards, Splits: []string{"train"}, Cache: s.shards,
		Stats: func() []byte { return s.stats() },
	})
	fixture.Check(t, err)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0)
	fixture.Check(t, err)
	s.kernel = pair[1]
	srv := &server{fd: pair[0], waiters: newWaiters(nil)}
	init := message(&gofuse.InitIn{Major: 7, Minor: 31, Flags: gofuse.CAP_NO_OPEN_SUPPORT}, opInit, 0)
	srv.adapter = newAdapter(Config{
		Tree: tree, Pattern: noPattern{}, Counters: &frontend.Counters{}, Log: s.log.Logger(), UID: 7, Umask: 0o027,
		Status: func() []byte { return []byte("well") },
	}, init, srv)
	srv.protocol = gofuse.NewProtocolServer(srv.adapter, srv.adapter.mountOptions())
	fixture.Check(t, srv.answerInit(init))
	s.next()
	s.worker, err = newWorker(srv)
	fixture.Check(t, err)
	t.Cleanup(func() {
		s.close()
		unix.Close(pair[0])
		unix.Close(pair[1])
	})
	return s
}

// next returns the next reply or notification.
func (s *session) next() (status int32, body []byte) {
	s.t.Helper()
	buf := make([]byte, bufferSize)
	n, err := unix.Read(s.kernel, buf)
	fixture.Check(s.t, err)
	return at[gofuse.OutHeader](buf).Status, buf[outHeaderSize:n]
}

func (s *session) call(request []byte) (status int32, body []byte) {
	s.t.Helper()
	request = s.load(request)
	size, code := s.dispatch(request)
	s.finish(request, size, code, 0)
	return s.next()
}

func (s *session) lookUp(dir index.Node, name string) (int32, *gofuse.EntryOut) {
	status, body := s.call(append(message(&gofuse.InHeader{}, opLookup, dir), name+"\x00"...))
	return status, at[gofuse.EntryOut](append(body, make([]byte, entrySize)...))
}

func (s *session) member(name string) index.Node {
	_, entry := s.lookUp(index.FilesRoot(), name)
	return index.Node(entry.NodeId)
}

func readRequest(n index.Node, off uint64) []byte {
	return message(&gofuse.ReadIn{Offset: off, Size: 4096}, opRead, n)
}

func TestAMemberIsLookedUpAndRead(t *testing.T) {
	s := newSession(t)
	status, body := s.call(readRequest(s.member("a.txt"), 1))
	fixture.Equal(t, []any{status, string(body), s.adapter.Counters.ServedBytes.Load()}, "[0 ello 4]")

	_, body = s.call(message(&gofuse.GetAttrIn{}, opGetAttr, s.member("a.txt")))
	attr := at[gofuse.AttrOut](body)
	fixture.Equal(t, []any{attr.Size, attr.Uid, attr.Mode & 0o027}, "[5 7 0]")

	status, miss := s.lookUp(index.FilesRoot(), "none")
	fixture.Equal(t, []any{status, miss.NodeId, miss.EntryValid}, []any{0, 0, forever})

	status, _ = s.call(message(&gofuse.OpenIn{}, opOpen, s.member("a.txt")))
	fixture.Equal(t, status, -int32(unix.ENOSYS))

	_, body = s.call(message(&gofuse.InHeader{}, opStatFs, view.Root))
	fixture.Equal(t, at[gofuse.StatfsOut](body).Files, 2)
}

func TestAListingHasEveryName(t *testing.T) {
	s := newSession(t)
	for _, opcode := range []uint32{opReadDir, opReadDirPlus} {
		_, body := s.call(message(&gofuse.ReadIn{Size: 4096}, opcode, index.FilesRoot()))
		fixture.Mentions(t, string(body), "..", "a.txt", "empty.txt")
	}
}

func TestACachedReadAllocatesNoMoreThanTheIndex(t *testing.T) {
	s := newSession(t)
	member := s.member("a.txt")
	buf := make([]byte, 4096)
	fill := func(e index.Extent, p []byte, off int64) error { return s.shards.ReadCached(e.Shard, p, off) }
	inIndex := testing.AllocsPerRun(100, func() { _, _ = s.shards.Index.Read(member, buf, 0, fill) })
	request := s.load(readRequest(member, 0))
	fixture.Equal(t, testing.AllocsPerRun(100, func() { s.dispatch(request) }), inIndex)
}

func TestIsattyPushesAMemberOnce(t *testing.T) {
	s := newSession(t)
	isatty := message(&gofuse.IoctlIn{Cmd: unix.TCGETS}, opIoctl, s.member("a.txt"))
	code, body := s.call(isatty)
	fixture.Equal(t, []any{code, string(body[storeSize:])}, []any{notifyStore, "hello"})
	first, _ := s.next()
	second, _ := s.call(isatty)
	fixture.Equal(t, []int32{-first, -second}, []int32{int32(unix.ENOTTY), int32(unix.ENOTTY)})
}

func TestTheRootAnswersForTheDaemon(t *testing.T) {
	s := newSession(t)
	_, body := s.call(message(&gofuse.IoctlIn{Cmd: statusCommand, OutSize: statusSize}, opIoctl, view.Root))
	fixture.Mentions(t, string(body), "well\x00")
}

func TestAFailedReadIsAnEIOWithALoggedCause(t *testing.T) {
	s := newSession(t)
	s.shards.OnRead = func(context.Context, cache.Request) error { return errors.New("the disk is gone") }
	status, _ := s.call(readRequest(s.member("a.txt"), 0))
	fixture.Equal(t, status, -int32(unix.EIO))
	fixture.Mentions(t, &s.log, "the disk is gone")
}

func TestAReadThatWaitsEndsWithItsContextAndFreesItsSlot(t *testing.T) {
	s := newSession(t)
	s.shards.OnRead = func(ctx context.Context, r cache.Request) error {
		fixture.Equal(t, r.Waiter.MayWait(), true)
		s.waiters.cancelAll()
		<-ctx.Done()
		return context.Cause(ctx)
	}
	status, _ := s.call(readRequest(s.member("a.txt"), 0))
	fixture.Equal(t, []any{-status, len(s.waiters.slots), s.waiters.count(), s.ctx.Err()}, []any{int(unix.EINTR), 0, 0, nil})
}

func TestAPanicInOneRequestIsOneEIO(t *testing.T) {
	s := newSession(t)
	s.stats = func() []byte { panic("a bug") }
	first, _ := s.lookUp(view.Root, "stats.json")
	s.stats = func() []byte { return nil }
	second, _ := s.lookUp(view.Root, "stats.json")
	fixture.Equal(t, []any{-first, second, s.adapter.Counters.ReadErrors.Load()}, []any{int(unix.EIO), 0, 1})
	fixture.Mentions(t, &s.log, "a bug")
}

func TestEachLookupOfALiveFileKeepsItsContentUntilItIsForgotten(t *testing.T) {
	s := newSession(t)
	contents := map[index.Node]string{}
	for _, stats := range []string{"first", "the second", "third"} {
		s.stats = func() []byte { return []byte(stats) }
		status, entry := s.lookUp(view.Root, "stats.json")
		fixture.Equal(t, []any{status, entry.EntryValid, entry.Size}, []any{0, 0, len(stats)})
		contents[index.Node(entry.NodeId)] = stats
	}
	fixture.Equal(t, len(contents), 3)
	for id, want := range contents {
		_, body := s.call(readRequest(id, 2))
		fixture.Equal(t, string(body), want[2:])
		_, body = s.call(readRequest(id, 50))
		fixture.Equal(t, len(body), 0)
		s.adapter.Forget(uint64(id), 1)
	}
	fixture.Equal(t, len(s.adapter.snapshots.held), 0)
}

func TestASnapshotOfAnEarlierServerKeepsItsSize(t *testing.T) {
	s := newSession(t)
	s.stats = func() []byte { return []byte(`{ "a": 1 }`) }
	_, body := s.call(readRequest(firstSnapshotID+9, 0))
	fixture.Equal(t, string(body), "{\"a\":1}\n\n")
}
