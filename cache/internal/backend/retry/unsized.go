package retry

import (
	"context"
	"errors"
	"io"

	"shardfs/cache/internal/backend"
)

const (
	// maxUnsized bounds an object that has to be read whole to learn its size.
	maxUnsized = 256 << 20

	// maxUnmeasured is how much of such an object is held before its end has been seen.
	maxUnmeasured = 16 << 20
)

var errTooLarge = backend.Permanent(errors.New(
	"the server does not say how large it is, and it exceeds the limit of 256 MiB for such a file"))

// ReadUnsized returns the content of an object whose size the store does not say. It reads
// a large one twice, first only to measure it, so that an answer without end takes no memory.
func (h *Host) ReadUnsized(ctx context.Context, object backend.Object) ([]byte, error) {
	return call(ctx, h, func(ctx context.Context) ([]byte, error) {
		data, whole, err := readStart(ctx, object, maxUnmeasured)
		if err != nil || whole {
			return data, err
		}
		data, _, err = readStart(ctx, object, maxUnsized)
		return data, err
	})
}

// readStart returns up to limit bytes of an object, and whether they are all of it. It fails
// if the object exceeds maxUnsized.
func readStart(ctx context.Context, object backend.Object, limit int64) (data []byte, whole bool, err error) {
	body, err := object.Read(ctx, backend.Info{Size: backend.UnknownSize}, 0, backend.UnknownSize)
	if err != nil {
		return nil, false, err
	}
	defer body.Close()
	data, err = io.ReadAll(io.LimitReader(body, limit))
	if err != nil {
		return nil, false, err
	}
	rest, err := io.Copy(io.Discard, io.LimitReader(body, maxUnsized+1))
	if int64(len(data))+rest > maxUnsized {
		err = errTooLarge
	}
	return data, rest == 0, err
}
