package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Fetch returns the content of a file that is no shard, and its version. Unlike Open, it
// takes a file whose size the server does not say. The content has a method Size.
func (c *Client) Fetch(ctx context.Context, l Location) (content io.ReadCloser, version string, err error) {
	file, err := c.Open(ctx, l, new(Counters))
	if errors.Is(err, errNoSize) {
		data, err := file.Source.(*object).readWhole(ctx)
		return sized{io.NopCloser(bytes.NewReader(data)), int64(len(data))}, fmt.Sprintf("%.16x", sha256.Sum256(data)), err
	}
	if err != nil {
		return nil, "", err
	}
	return sized{file.Range(ctx, 0, file.Size(), c.cfg.Timeout), file.Size()}, file.Version(), nil
}

type sized struct {
	io.ReadCloser
	size int64
}

func (s sized) Size() int64 { return s.size }

const (
	// maxUnsized bounds a file that has to be read whole to learn its size.
	maxUnsized = 256 << 20

	// maxUnmeasured is how much of such a file is held before its end has been seen.
	maxUnmeasured = 16 << 20
)

var errTooLargeUnsized = lasting{errors.New("the server does not say how large it is, and it exceeds the limit of 256 MiB for such a file")}

// readWhole reads a large file twice, first only to measure it, so that an answer
// without end takes no memory.
func (o *object) readWhole(ctx context.Context) ([]byte, error) {
	return ask(ctx, o.host, func(ctx context.Context) ([]byte, error) {
		data, whole, err := o.readStart(ctx, maxUnmeasured)
		if err != nil || whole {
			return data, err
		}
		data, _, err = o.readStart(ctx, maxUnsized)
		return data, err
	})
}

// readStart returns the first bytes of the file, and whether they are all of it. It fails
// if the file is past the limit.
func (o *object) readStart(ctx context.Context, most int64) (data []byte, whole bool, err error) {
	r, err := o.request(ctx, query{method: http.MethodGet})
	if err != nil {
		return nil, false, err
	}
	defer r.Body.Close()
	data, err = io.ReadAll(io.LimitReader(r.Body, most))
	if err != nil {
		return nil, false, err
	}
	rest, err := io.Copy(io.Discard, io.LimitReader(r.Body, maxUnsized+1))
	if int64(len(data))+rest > maxUnsized {
		err = errTooLargeUnsized
	}
	return data, rest == 0, err
}
