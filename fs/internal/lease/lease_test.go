package lease

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/fixture"
)

func TestAWriterWaitsUntilTheSetIsClosed(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"a": []byte("old"), "b": []byte("old")})
	s := NewSet()
	defer s.Close()
	_, err := s.Open(dir + "/a")
	fixture.Check(t, err)
	// The second lease is taken by a thread that then ends.
	var file *os.File
	for thread := os.Getpid(); thread == os.Getpid(); {
		taken := make(chan int)
		go func() {
			runtime.LockOSThread()
			if unix.Gettid() != os.Getpid() {
				file, err = s.Open(dir + "/b")
			}
			taken <- unix.Gettid()
		}()
		thread = <-taken
		for thread != os.Getpid() && unix.Tgkill(os.Getpid(), thread, 0) == nil {
			runtime.Gosched()
		}
	}
	fixture.Check(t, err)
	fixture.Equal(t, s.Broken(), "")

	written := make(chan error)
	go func() { written <- os.WriteFile(dir+"/b", []byte("new"), 0) }()
	select {
	case <-s.Signalled():
	case <-written:
		t.Fatal("the kernel gave up waiting, and no signal has come")
	}
	fixture.Equal(t, s.Broken(), dir+"/b")
	content := make([]byte, 3)
	_, _ = file.ReadAt(content, 0)
	fixture.Equal(t, string(content), "old")
	s.Close()
	fixture.Check(t, <-written)
}

func TestAFileThatIsOpenForWritingIsRefused(t *testing.T) {
	writer, err := os.Create(t.TempDir() + "/a")
	fixture.Check(t, err)
	defer writer.Close()
	s := NewSet()
	defer s.Close()
	_, err = s.Open(writer.Name())
	fixture.Mentions(t, err, "is open for writing")
}
