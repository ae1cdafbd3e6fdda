package source

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"shardfs/cache/internal/backend"
)

// Fetch returns the content of a file that is not a shard, and its version. Unlike Open, it takes a file whose
// size the server does not say, and it undoes a Content-Encoding of gzip. The content has a method Size,
// which gives 0 if that is not known. It has a method Range if parts of it can be read.
func (c *Client) Fetch(ctx context.Context, l Location) (content io.ReadCloser, version string, err error) {
	f, err := c.openToFetch(ctx, l)
	unsized, isUnsized := errors.AsType[*unsizedError](err)
	if isUnsized {
		data, err := unsized.host.ReadUnsized(ctx, unsized.object)
		if err != nil {
			return nil, "", err
		}
		return sized{io.NopCloser(bytes.NewReader(data)), int64(len(data))}, fmt.Sprintf("%.16x", sha256.Sum256(data)), nil
	}
	if err != nil {
		return nil, "", err
	}
	// Another replica may answer. An index has checksums, and the other files come in one piece.
	whole := f.Range(WithAnyVersion(ctx), 0, f.Size(), c.Timeout())
	if f.Pin().Encoding != "gzip" {
		return ranged{sized{whole, f.Size()}, f.Source, c.Timeout()}, f.Version(), nil
	}
	decoded, err := gzip.NewReader(whole)
	if err != nil {
		whole.Close()
		return nil, "", err
	}
	return sized{ReadCloser: readCloser{decoded, whole}}, f.Version(), nil
}

// openToFetch uses a listing only to know that a file is missing, since not every listing gives encodings.
func (c *Client) openToFetch(ctx context.Context, l Location) (File, error) {
	if l.IsLocal() {
		return c.Open(ctx, l, new(Counters))
	}
	b, h, err := c.backendFor(ctx, l)
	if err != nil {
		return File{}, err
	}
	if _, _, err := h.listings.lookUp(l.url); err != nil {
		return File{}, err
	}
	f, err := h.open(ctx, b.Object(l.url), new(Counters))
	if errors.Is(err, fs.ErrPermission) && l.CanList() {
		err = h.explainRefusal(ctx, b, l.url, err)
	}
	return f, err
}

// explainRefusal asks a listing whether a refused file is there, since some stores refuse what is missing.
// The result is fs.ErrPermission only if that stays unknown.
func (h *host) explainRefusal(ctx context.Context, b backend.Backend, u backend.URL, refusal error) error {
	exists := errors.New(refusal.Error())
	if h.listings.has(u) {
		return exists
	}
	entries, isWhole, err := h.ListSome(ctx, b, u, 1)
	switch {
	case slices.ContainsFunc(entries, func(e backend.Entry) bool { return e.URL.Path == u.Path }):
		return exists
	case err == nil && isWhole:
		return errNotListed
	}
	return refusal
}

type sized struct {
	io.ReadCloser
	size int64
}

func (s sized) Size() int64 { return s.size }

type ranged struct {
	sized
	source  Source
	timeout time.Duration
}

// Range reads a part of the file. It still works after Close.
func (r ranged) Range(ctx context.Context, off, end int64) io.ReadCloser {
	return r.source.Range(WithAnyVersion(ctx), off, end, r.timeout)
}

// Seeks is Source.Seeks.
func (r ranged) Seeks() bool { return r.source.Seeks() }
