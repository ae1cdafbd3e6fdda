package cache

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"time"

	"shardfs/cache/internal/source"
)

// A Location is where a file or a directory is kept. It prints without the
// secrets that a URL may hold.
type Location = source.Location

// Local returns the location of an absolute path.
func Local(path string) Location { return source.LocalPath(path) }

// ParseURL takes a URL of a web server or a store: http, https, s3, gs, az, abfss or hf.
func ParseURL(text string) (Location, error) { return source.ParseURL(text) }

// DefaultTimeout is how long an outage is waited out unless Access says otherwise.
const DefaultTimeout = 5 * time.Minute

// Access says how to reach remote storage. A zero Timeout is DefaultTimeout.
type Access = source.Config

// Storage reaches shards and the files beside them, wherever they are. An error
// is fs.ErrNotExist or fs.ErrPermission where a server's answer means so.
type Storage struct {
	client *source.Client
	log    *slog.Logger
}

// NewStorage makes no request.
func NewStorage(a Access, log *slog.Logger) *Storage {
	a.Timeout = cmp.Or(a.Timeout, DefaultTimeout)
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Storage{client: source.NewClient(a, log), log: log}
}

// List returns the files whose locations start as prefix does. It fails unless prefix.CanList().
// Remote files are later opened at the versions that it has seen, with no further request.
func (s *Storage) List(ctx context.Context, prefix Location) ([]Location, error) {
	return s.client.List(ctx, prefix)
}

// ListAhead takes files that are about to be opened, and lists them if that saves requests.
func (s *Storage) ListAhead(ctx context.Context, files []Location) { s.client.ListAhead(ctx, files) }

// ForgetListings frees what List has remembered.
func (s *Storage) ForgetListings() { s.client.ForgetListings() }

// Pin returns a location that stays with what l names now, if l names a branch, and otherwise l.
// It prints as l does, and so do the locations that come from it.
func (s *Storage) Pin(ctx context.Context, l Location) (Location, error) { return s.client.Pin(ctx, l) }

// Fetch returns the content of a file, and a version that changes whenever that
// may have. Where the server says its size, none of the content is asked for
// before the first Read.
func (s *Storage) Fetch(ctx context.Context, l Location) (content io.ReadCloser, version string, err error) {
	return s.client.Fetch(ctx, l)
}

// Close releases descriptors and connections. Every cache on it must be closed.
func (s *Storage) Close() { s.client.Close() }
