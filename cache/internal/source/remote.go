package source

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/retry"
)

// FromBackend opens the object at the path "/" + name of any backend, as Client.Open opens a
// remote file. It lets tests read from a fake. Each file that it opens has a host to itself.
func FromBackend(ctx context.Context, b backend.Backend, name string, timeout time.Duration, counters *Counters) (File, error) {
	h := newHost("the store", timeout, slog.New(slog.DiscardHandler))
	return h.open(ctx, b.Object(backend.URL{Path: "/" + name}), counters)
}

// A host opens the remote files of one origin.
type host struct {
	*retry.Host
	warnOfNoVersions func() // logs once
	listings         listings
}

func newHost(name string, timeout time.Duration, log *slog.Logger) *host {
	warn := func() {
		log.Warn(name + " sends neither ETag nor Last-Modified, so nothing from it is reused by a later mount, " +
			"and only shardfs.index can show that a shard was replaced")
	}
	return &host{Host: retry.NewHost(name, timeout, log), warnOfNoVersions: sync.OnceFunc(warn)}
}

func (h *host) open(ctx context.Context, object backend.Object, counters *Counters) (File, error) {
	info, err := h.Stat(ctx, object)
	if err != nil {
		return File{}, err
	}
	if info.Size == backend.UnknownSize {
		return File{}, &unsizedError{h, object}
	}
	if !info.HasValidator() {
		h.warnOfNoVersions()
	}
	if err := backend.Sleep(ctx, info.SettlesIn); err != nil {
		return File{}, err
	}
	return h.openAt(object, info, counters), nil
}

func (h *host) openAt(object backend.Object, info backend.Info, counters *Counters) File {
	pin := pinOf(info)
	pin.Version = versionOf(object.ID(), info)
	return h.reopen(object, pin, counters)
}

func (h *host) reopen(object backend.Object, pin Pin, counters *Counters) File {
	info := pin.info()
	source := &remoteSource{Object: h.Object(object, info, counters), pin: pin}
	return File{Source: source, Unversioned: !info.HasValidator()}
}

// versionOf returns the key under which users' disk caches and indexes know a remote file.
// Any change to it would make them fetch everything again.
func versionOf(id string, info backend.Info) string {
	modified := info.Modified
	if info.HasStrongETag() {
		modified = "" // the same bytes may have been uploaded again
	}
	nonce := ""
	if !info.HasValidator() {
		nonce = rand.Text() // so that no later mount takes the file for the same
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %s", id, info.Size, info.ETag, modified, nonce)))
}

type remoteSource struct {
	*retry.Object
	pin Pin
}

func (s *remoteSource) Version() string { return s.pin.Version }

// An unsizedError is about an object that cannot be opened as a source, but can still be read whole.
type unsizedError struct {
	host   *host
	object backend.Object
}

func (*unsizedError) Error() string {
	return "the server does not say how large it is; if it is a directory, put shardfs.index or sizes.json in it"
}
