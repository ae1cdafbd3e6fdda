// Package synthetic writes seeded datasets for the demo, the tests and the
// benchmarks.
package synthetic

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A Spec describes a dataset of equal files in class directories.
type Spec struct {
	Files, Size, Shards, Classes int

	// Compressible gives files repeats and an uneven alphabet.
	Compressible bool

	// Labelled gives each file a .cls beside it, with the number of its class.
	Labelled bool
}

// Name returns the path of file i. Its last part is 16 bytes long.
func (s Spec) Name(i int) string {
	return fmt.Sprintf("%03d/%012d.bin", i%s.Classes, i)
}

// Content returns the bytes of file i: the last part of its name, so that a
// reader can tell it has the right file, and then noise.
func (s Spec) Content(i int) []byte {
	data := make([]byte, s.Size)
	if s.Size > 0 {
		name := filepath.Base(s.Name(i))
		var seed [32]byte
		copy(seed[:], name)
		_, _ = rand.NewChaCha8(seed).Read(data) // it cannot fail
		if s.Compressible {
			soften(data)
		}
		copy(data, name)
	}
	return data
}

// soften keeps six bits of each byte, and makes a quarter of the noise repeat what
// came up to 16 KiB before it.
func soften(data []byte) {
	const run, repeat = 64, 16
	for i := range data {
		data[i] &= 0x3f
	}
	for end := run; end <= len(data); end += run {
		from := end - run - int(data[end-1])<<8 - int(data[end-2])
		copy(data[end-repeat:end], data[max(from, 0):])
	}
}

// ShardName returns the file name of shard n.
func ShardName(n int) string { return fmt.Sprintf("train-%06d.tar", n) }

// ShardOf returns the shard that holds file i.
func (s Spec) ShardOf(i int) int { return i * s.Shards / s.Files }

// WriteShards writes the dataset as ustar shards into dir.
func (s Spec) WriteShards(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for n, i := 0, 0; n < s.Shards; n++ {
		file, err := os.Create(filepath.Join(dir, ShardName(n)))
		if err != nil {
			return err
		}
		buffered := bufio.NewWriterSize(file, 1<<20)
		w := tar.NewWriter(buffered)
		for ; err == nil && i < s.Files && s.ShardOf(i) == n; i++ {
			err = writeMember(w, i, s.Name(i), s.Content(i))
			if err == nil && s.Labelled {
				err = writeMember(w, i, strings.TrimSuffix(s.Name(i), "bin")+"cls", fmt.Append(nil, i%s.Classes))
			}
		}
		err = errors.Join(err, w.Close(), buffered.Flush(), file.Close())
		if err != nil {
			return err
		}
	}
	return nil
}

func writeMember(w *tar.Writer, i int, name string, data []byte) error {
	err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644, ModTime: time.Unix(1.7e9+int64(i), 0)})
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}
