package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"shardfs/index/internal/file"
)

var emptyIndex = append([]byte(file.Magic), file.NewCatalog(nil).Trailer()...)

func newStore(dir string) (Store, *bytes.Buffer) {
	var log bytes.Buffer
	return New(dir, slog.New(slog.NewTextHandler(&log, nil))), &log
}

func TestAFileMovesToMemoryWhenTheStoreFailsHalfWay(t *testing.T) {
	s, log := newStore(t.TempDir())
	out, err := s.Create(Key{})
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	_, firstErr := out.Append(emptyIndex[:10])
	readOnly, openErr := os.Open(out.fd.Name())
	out.fd.Close()
	out.fd = readOnly
	_, secondErr := out.Append(emptyIndex[10:])
	f, err := out.Finish()
	if err := errors.Join(firstErr, openErr, secondErr, err); err != nil {
		t.Fatal(err)
	}
	f.Close()
	if !out.InMemory() || s.list() != nil || !strings.Contains(log.String(), "cannot keep the index") {
		t.Errorf("the store has %v and the log %q", s.list(), log)
	}
}

func TestARemoteIndexIsFetchedOnceForEachVersion(t *testing.T) {
	s, _ := newStore(t.TempDir())
	broken := iotest.ErrReader(io.ErrClosedPipe)
	for i, step := range []struct {
		version string
		content io.Reader
		works   bool
	}{{"1", broken, false}, {"1", bytes.NewReader(emptyIndex), true}, {"1", broken, true}, {"2", strings.NewReader("junk"), false}} {
		f, err := s.Fetch("url", step.version, step.content)
		if (err == nil) != step.works || err == nil && f.Path != "url" {
			t.Fatalf("step %d: %v", i, err)
		}
		if err == nil {
			f.Close()
		}
	}
	if len(s.list()) != 1 {
		t.Errorf("the store has %v", s.list())
	}
}

func TestScansOfOneDirectoryTakeTurns(t *testing.T) {
	s, _ := newStore(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		unlock, _ := s.Lock(t.Context(), Key{1, 1})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.Lock(ctx, Key{1, 2}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a held lock gives %v", err)
		}
		start := time.Now()
		time.AfterFunc(time.Second, unlock)
		unlockNext, err := s.Lock(t.Context(), Key{1, 2})
		if err != nil || time.Since(start) < time.Second {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
		unlockNext()
	})
}
