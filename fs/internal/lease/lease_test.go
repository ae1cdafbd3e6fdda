package lease

import (
	"os"
	"testing"

	"shardfs/fs/internal/fixture"
)

func TestAWriterWaitsUntilTheSetIsClosed(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"a": []byte("old"), "b": []byte("old")})
	s := NewSet()
	defer s.Close()
	_, err := s.Open(dir + "/a")
	fixture.Check(t, err)
	file, err := s.Open(dir + "/b")
	fixture.Check(t, err)
	fixture.Equal(t, s.Broken(), "")

	written := make(chan error)
	go func() { written <- os.WriteFile(dir+"/b", []byte("new"), 0) }()
	<-s.Signalled()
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
