// Package shardtest makes shards in memory for the tests of the index, and serves them with
// injected faults. Only tests import it.
package shardtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"shardfs/index/internal/source"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Tar returns an archive with a member for each description:
//
//	a.jpg        a file that holds its own name
//	a.cls=7      a file that holds 7
//	a.jpg->b     a symlink
//	a.jpg=>b     a hard link
//	dir/         a directory
//	pipe|        a FIFO
//	a.bin%       a sparse file that holds Sparse
func Tar(members ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		h, data := header(m)
		must(w.WriteHeader(h))
		_, err := io.WriteString(w, data)
		must(err)
	}
	must(w.Close())
	// archive/tar refuses to write the records of a sparse file under their real names.
	return bytes.ReplaceAll(out.Bytes(), []byte("FAKE.spars."), []byte("GNU.sparse."))
}

// Sparse is the content of every sparse file.
const Sparse = "\x00\x00ab\x00\x00\x00cde\x00\x00"

func header(m string) (h *tar.Header, data string) {
	for arrow, kind := range map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink} {
		name, target, isLink := strings.Cut(m, arrow)
		if isLink {
			return &tar.Header{Name: name, Linkname: target, Typeflag: kind}, ""
		}
	}
	switch m[len(m)-1] {
	case '/':
		return &tar.Header{Name: m, Typeflag: tar.TypeDir}, ""
	case '|':
		return &tar.Header{Name: m[:len(m)-1], Typeflag: tar.TypeFifo}, ""
	case '%':
		records := map[string]string{"FAKE.spars.size": "12", "FAKE.spars.map": "2,2,7,3"}
		return &tar.Header{Name: m[:len(m)-1], Size: 5, PAXRecords: records}, "abcde"
	}
	name, data, hasData := strings.Cut(m, "=")
	if !hasData {
		data = name
	}
	return &tar.Header{Name: name, Size: int64(len(data))}, data
}

// RandomMembers returns descriptions for Tar, from so few names that they often collide.
func RandomMembers(r *rand.Rand, n int) []string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	path := func() string {
		return pick("", "", "a/", "a/b/", "train/cat/", "val/dog/") + pick("a", "b", "a~2", "a~1", "c.d", ".e") +
			pick("", ".jpg", ".jpg", ".png", ".cls", ".json")
	}
	members := make([]string, n)
	for i := range members {
		members[i] = path() + pick("", "", "", "=1", "=2", `={"y":3}`, "%", "/", "|", "->"+path(), "=>"+path())
	}
	return members
}

// Records returns a TFRecord file. Record i has the features image, "picture i", and y, the number i%2.
func Records(n int) (file []byte) {
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	feature := func(name string, kind protowire.Number, value []byte) []byte {
		return field(1, field(1, []byte(name)), field(2, field(kind, field(1, value))))
	}
	for i := range n {
		data := field(1, feature("image", 1, fmt.Append(nil, "picture ", i)), feature("y", 3, []byte{byte(i % 2)}))
		for _, part := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(data))), data} {
			crc := bits.RotateLeft32(crc32.Checksum(part, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
			file = binary.LittleEndian.AppendUint32(append(file, part...), crc)
		}
	}
	return file
}

// Gzip compresses a shard.
func Gzip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(err)
	must(w.Close())
	return out.Bytes()
}

// StreamMap is the map of every compressed shard.
const StreamMap = "a map"

type decoder struct{ *gzip.Reader }

func (decoder) Map() []byte { return []byte(StreamMap) }

// Decode is a source.Set's Decode for gzip.
func Decode(_ context.Context, r io.ReaderAt, size int64) (source.Decoder, error) {
	z, err := gzip.NewReader(io.NewSectionReader(r, 0, size))
	if err != nil {
		return nil, nil
	}
	return decoder{z}, nil
}

// A Server serves shards from memory. Set its fields only while nothing reads.
type Server struct {
	Data    [][]byte
	Garbled map[int][]byte // served in place of a shard until a reader is told to Forget
	Fail    map[int]error  // what reads of a shard return
	Opens   int

	mu sync.Mutex
}

// Serve returns a server of the given shards.
func Serve(shards ...[]byte) *Server { return &Server{Data: shards} }

// Set describes the shards as 0.tar, 1.tar and so on.
func (s *Server) Set(remote bool) source.Set {
	set := source.Set{Open: s.open, Decode: Decode}
	for i, data := range s.Data {
		name := fmt.Sprint(i, ".tar")
		set.Shards = append(set.Shards, source.Shard{
			Name: name, Stem: fmt.Sprint(i), Location: "/data/" + name, Size: int64(len(data)), Version: string(data), Remote: remote,
		})
	}
	return set
}

func (s *Server) open(_ context.Context, i int) (source.Reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Opens++
	return &reader{s, i, s.Garbled[i]}, nil
}

type reader struct {
	server  *Server
	shard   int
	garbled []byte
}

func (r *reader) Close() error { return nil }
func (r *reader) Forget()      { r.garbled = nil }

func (r *reader) ReadAt(p []byte, off int64) (int, error) {
	if err := r.server.Fail[r.shard]; err != nil {
		return 0, err
	}
	if r.garbled != nil {
		return bytes.NewReader(r.garbled).ReadAt(p, off)
	}
	return bytes.NewReader(r.server.Data[r.shard]).ReadAt(p, off)
}

// Flip returns a copy of data with one bit of a byte changed.
func Flip(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1
	return data
}
