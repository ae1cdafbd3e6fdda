package bench

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// The forms of a dataset, and the directories that they go to.
const (
	Loose  = "loose"
	Packed = "shards"
)

// A Dataset is files of noise, evenly spread over the directories at one depth. Their
// names sort in the order of the shards, and its numbers alone decide every byte.
type Dataset struct {
	Files, Size, Depth, Fanout, Shards int64
	Spread                             float64 // the share of Size by which a file may differ from it
	Seed                               uint64
}

// Generated is what Generate wrote.
type Generated struct {
	Paths  []string `json:"paths"`
	Files  int64    `json:"files"`
	Bytes  int64    `json:"bytes"`
	Shards int64    `json:"shards"`
}

var generatedTime = time.Unix(1_700_000_000, 0)

// name returns the path of file i. Its directories are the digits of the fraction i/Files in base Fanout.
func (d Dataset) name(i int64) string {
	dirs := ""
	width := len(strconv.FormatInt(d.Fanout-1, 10))
	rest := i
	for range d.Depth {
		rest *= d.Fanout
		dirs = fmt.Sprintf("%s%0*d/", dirs, width, rest/d.Files)
		rest %= d.Files
	}
	return fmt.Sprintf("%s%010d.bin", dirs, i)
}

func (d Dataset) content(i int64) *io.LimitedReader {
	source := stream(d.Seed, i)
	deviation := (2*rand.New(source).Float64() - 1) * d.Spread
	return &io.LimitedReader{R: source, N: d.Size + int64(deviation*float64(d.Size))}
}

// Generate writes some forms of a dataset, each to a new directory in dir. progress is told of the bytes.
func Generate(ctx context.Context, d Dataset, dir string, forms []string, progress func(done, total int64)) (Generated, error) {
	g := &generator{Dataset: d, ctx: ctx, buf: make([]byte, 1<<20)}
	g.Shards = min(d.Shards, d.Files)
	made := Generated{Files: d.Files}
	for _, form := range forms {
		if _, err := os.Lstat(filepath.Join(dir, form)); err == nil {
			return made, fmt.Errorf("%s is there already; remove it, or name another directory", filepath.Join(dir, form))
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return made, err
	}
	const overhead = 2 << 10 // half a block, or a header and its padding
	if err := checkRoom(dir, float64(len(forms))*float64(d.Files)*float64(d.Size+overhead), "--files or --size"); err != nil {
		return made, err
	}
	formSize := d.Files * d.Size
	for n, form := range forms {
		g.bytes = 0
		g.progress = func() { progress(int64(n)*formSize+g.bytes, int64(len(forms))*formSize) }
		write := g.writeLoose
		path := filepath.Join(dir, form)
		if form == Packed {
			write = g.writeShards
			made.Shards = g.Shards
		}
		err := writeAtomically(path, write)
		if err != nil && n > 0 {
			return made, fmt.Errorf("%w; %s is whole, and --form %s writes the rest", err, made.Paths[0], form)
		}
		if err != nil {
			return made, err
		}
		made.Paths = append(made.Paths, path)
		made.Bytes = g.bytes
	}
	return made, nil
}

// writeAtomically fills a directory under a hidden name and then renames it, so that a part of a
// dataset cannot pass for all of it.
func writeAtomically(path string, fill func(dir string) error) error {
	part := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s-%x.part", filepath.Base(path), rand.Uint32()))
	if err := os.Mkdir(part, 0o777); err != nil {
		return err
	}
	err := fill(part)
	if err == nil {
		err = os.Rename(part, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(part))
	}
	return syncFilesystem(path)
}

// syncFilesystem waits for the write-back, which would otherwise slow the next benchmark.
func syncFilesystem(dir string) error {
	return withFile(dir, func(fd int, _ int64) error { return unix.Syncfs(fd) })
}

type generator struct {
	Dataset
	ctx      context.Context
	buf      []byte
	bytes    int64
	progress func()
}

func (g *generator) copy(out io.Writer, content *io.LimitedReader) error {
	for content.N > 0 && g.ctx.Err() == nil {
		n, _ := content.Read(g.buf) // noise cannot fail
		if _, err := out.Write(g.buf[:n]); err != nil {
			return err
		}
		g.bytes += int64(n)
		g.progress()
	}
	return g.ctx.Err()
}

func create(path string, fill func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(fill(f), f.Close())
}

func (g *generator) writeLoose(root string) error {
	made := root
	for i := range g.Files {
		path := filepath.Join(root, g.name(i))
		if dir := filepath.Dir(path); dir != made {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return err
			}
			made = dir
		}
		if err := create(path, func(out io.Writer) error { return g.copy(out, g.content(i)) }); err != nil {
			return err
		}
	}
	return nil
}

func (g *generator) writeShards(root string) error {
	for n := range g.Shards {
		err := create(filepath.Join(root, fmt.Sprintf("shard-%06d.tar", n)), func(out io.Writer) error {
			buffered := bufio.NewWriterSize(out, 1<<20)
			archive := tar.NewWriter(buffered)
			for i := n * g.Files / g.Shards; i < (n+1)*g.Files/g.Shards; i++ {
				content := g.content(i)
				if err := archive.WriteHeader(&tar.Header{Name: g.name(i), Size: content.N, Mode: 0o644, ModTime: generatedTime}); err != nil {
					return err
				}
				if err := g.copy(archive, content); err != nil {
					return err
				}
			}
			return cmp.Or(archive.Close(), buffered.Flush())
		})
		if err != nil {
			return err
		}
	}
	return nil
}
