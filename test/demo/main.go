// Command demo makes a small dataset, mounts it, looks at it and reads an epoch.
//
// Usage: demo SHARDFS
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"shardfs/test/internal/synthetic"
)

var spec = synthetic.Spec{Files: 20_000, Size: 8000, Shards: 4, Classes: 5}

const readers = 4

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo SHARDFS")
		os.Exit(2)
	}
	if err := demo(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "shardfs-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, err := filepath.Abs(filepath.Dir(binary))
	if err != nil {
		return err
	}
	show := func(commands ...string) error {
		for _, command := range commands {
			fmt.Println("\n$", command)
			cmd := exec.Command("sh", "-c", command)
			cmd.Dir = dir
			cmd.Stdout = os.Stdout
			cmd.Stderr = os.Stderr
			cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "SHARDFS_CACHE_DIR="+dir+"/cache")
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("%s: %w", command, err)
			}
		}
		return nil
	}

	fmt.Printf("Packing %d files of %d bytes as %d shards in %s.\n", spec.Files, spec.Size, spec.Shards, dir)
	if err := errors.Join(spec.WriteShards(dir+"/shards"), os.Mkdir(dir+"/mnt", 0o755)); err != nil {
		return err
	}
	if err := show("ls -sh shards", "shardfs mount shards mnt"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, show("shardfs unmount mnt")) }()
	err = show("ls -F mnt", "cat mnt/sizes.json", "ls mnt/files", "find mnt -name 000000000042.bin")
	if err != nil {
		return err
	}
	return epoch(ctx, dir+"/mnt/files")
}

func epoch(ctx context.Context, root string) error {
	order, start := rand.Perm(spec.Files), time.Now()
	var group errgroup.Group
	for r := range readers {
		group.Go(func() error {
			for n := r; n < len(order) && ctx.Err() == nil; n += readers {
				name := spec.Name(order[n])
				data, err := os.ReadFile(filepath.Join(root, name))
				if err != nil {
					return err
				}
				if len(data) != spec.Size || !bytes.HasPrefix(data, []byte(filepath.Base(name))) {
					return fmt.Errorf("%s has wrong bytes", name)
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	rate := float64(spec.Files) / time.Since(start).Seconds()
	fmt.Printf("\nOne shuffled epoch, %d readers: %.0f files a second, %.0f MB/s.\n", readers, rate, rate*float64(spec.Size)/1e6)
	return nil
}
