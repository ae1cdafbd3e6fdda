package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
)

// Fetch returns the content of a file that is no shard, and its version. Unlike
// Open, it takes a file whose size the server does not say.
func (c *Client) Fetch(ctx context.Context, l Location) (content io.ReadCloser, version string, err error) {
	file, err := c.Open(ctx, l, new(Counters))
	if errors.Is(err, errNoSize) {
		data, err := file.(*object).readWhole(ctx)
		return io.NopCloser(bytes.NewReader(data)), fmt.Sprintf("%.16x", sha256.Sum256(data)), err
	}
	if err != nil {
		return nil, "", err
	}
	return file.Range(ctx, 0, file.Size(), c.cfg.Timeout), file.Version(), nil
}
