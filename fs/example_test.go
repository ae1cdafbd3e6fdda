package fs_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	iofs "io/fs"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"

	"shardfs/fs"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	writeShard(filepath.Join(dir, "train-0.tar"), fstest.MapFS{
		"001.txt": {Data: []byte("a cat")},
		"002.txt": {Data: []byte("a dog")},
	})

	dataset, err := fs.Open(context.Background(), fs.Config{Shards: []string{dir}})
	if err != nil {
		log.Panic(err)
	}
	defer dataset.Close()
	captions, _ := iofs.Glob(dataset, "files/*.txt")
	for _, name := range captions {
		text, err := iofs.ReadFile(dataset, name)
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%s: %s\n", name, text)
	}
	// Output:
	// files/001.txt: a cat
	// files/002.txt: a dog
}

func writeShard(path string, files fstest.MapFS) {
	var shard bytes.Buffer
	archive := tar.NewWriter(&shard)
	if err := errors.Join(archive.AddFS(files), archive.Close(), os.WriteFile(path, shard.Bytes(), 0o644)); err != nil {
		log.Panic(err)
	}
}
