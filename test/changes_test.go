package test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
)

// rewrite changes a file in place and puts its modification time back.
func rewrite(path string, data []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close(), os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func TestAShardThatChangesUnderAMountGivesOldBytesOrEIO(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 600, Size: 9000, Shards: 2, Classes: 3}
	other := bytes.Repeat([]byte("new!"), (300*9728+1024)/4)
	changes := map[string]func(path string) error{
		"replaced": func(path string) error {
			return errors.Join(os.WriteFile(path+".new", other, 0o644), os.Rename(path+".new", path))
		},
		"rewritten with its size and mtime": func(path string) error { return rewrite(path, other) },
		"cut":                               func(path string) error { return os.Truncate(path, 100_001) },
		"cut and extended": func(path string) error {
			return errors.Join(os.Truncate(path, 0), os.Truncate(path, int64(len(other))))
		},
		"removed": os.Remove,
	}
	eachMode(t, func(t *testing.T, mode mode) {
		for name, change := range changes {
			for _, indexed := range []bool{false, true} {
				dir := generate(t, spec)
				if indexed {
					succeed(t, shardfs, "index", dir)
				}
				m := mode.mount(t, dir)
				// The change races with the reads.
				var changing sync.WaitGroup
				failed := int64(0)
				for n, i := range seeded(0).Perm(spec.Files) {
					switch n {
					case 20:
						changing.Go(func() {
							if err := change(filepath.Join(dir, synthetic.ShardName(0))); err != nil {
								t.Error(err)
							}
						})
					case 60:
						changing.Wait()
					}
					switch data, err := os.ReadFile(m.path("files", spec.Name(i))); {
					case errors.Is(err, unix.EIO) && spec.ShardOf(i) == 0:
						failed++
					case err != nil || !bytes.Equal(data, spec.Content(i)):
						t.Fatalf("%s: %s has wrong bytes or a wrong error: %v", name, spec.Name(i), err)
					}
				}
				if failed > 0 {
					mentions(t, m.log(), synthetic.ShardName(0), "changed")
				}
				if counted := m.stats().ReadErrors; counted < failed || failed == 0 && !indexed {
					t.Errorf("%s: %d reads failed, and read_errors is %d", name, failed, counted)
				}
				m.unmount()
			}
		}
	})
}
