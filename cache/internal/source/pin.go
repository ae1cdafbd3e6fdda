package source

import (
	"context"
	"strings"
)

// A Pin is the version that a source was opened at. The zero Pin is of one that was missing.
type Pin struct {
	There bool
	Size  int64

	Inode        uint64
	Mtime, Ctime int64

	ETag, Modified, Encoding, Version string
}

// Reopen returns the source that another process has opened, without a look at it. If it
// has changed since, its reads fail as they would have there.
func (c *Client) Reopen(ctx context.Context, l Location, p Pin, counters *Counters) (File, error) {
	switch {
	case !p.There:
		return Missing(), nil
	case l.IsLocal():
		f := &localFile{path: l.raw, identity: identity{p.Inode, p.Size, p.Mtime, p.Ctime}, counters: counters, pool: c.pool}
		return f.file(), nil
	}
	o, err := c.object(ctx, l, counters)
	if err != nil {
		return File{}, err
	}
	o.stamp, o.version = stamp{size: p.Size, etag: p.ETag, modified: p.Modified, encoding: p.Encoding}, p.Version
	return o.file(), nil
}

// GobEncode includes the secrets of a URL.
func (l Location) GobEncode() ([]byte, error) {
	return []byte(strings.Join([]string{l.origin, l.query, l.user, l.raw}, "\x00")), nil
}

// GobDecode undoes GobEncode.
func (l *Location) GobDecode(data []byte) error {
	parts := append(strings.SplitN(string(data), "\x00", 4), "", "", "")
	*l = Location{origin: parts[0], query: parts[1], user: parts[2], raw: parts[3]}
	return nil
}
