package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"shardfs/test/internal/synthetic"
)

// These rows look into a dataset, and do not train on it.

var (
	videoSpec = synthetic.Spec{Files: 128, Size: 16_000_000, Shards: 4, Classes: 4, Labelled: true}
	arraySpec = synthetic.Spec{Files: 1, Size: 1_000_000_000, Shards: 1, Classes: 1}
)

// onDemand mounts many shards that have no index. They are hard links to one, which the store cannot tell.
func (r *remote) onDemand() error {
	const shards, entered = 10_000, 5_000
	dir, err := r.form("linked", func(path string) error {
		from, err := r.shards()
		err = errors.Join(err, os.Mkdir(path, 0o755))
		for n := 0; n < shards && err == nil; n++ {
			err = os.Link(filepath.Join(from, synthetic.ShardName(0)), filepath.Join(path, synthetic.ShardName(n)))
		}
		return err
	})
	if err != nil {
		return err
	}
	name := synthetic.ShardName(entered)
	data, err := os.ReadFile(filepath.Join(dir, name)) // and so the store has it in memory
	if err != nil {
		return err
	}
	url := r.store.URL + strings.TrimPrefix(dir, r.bench.dir) + "/"
	var forOthers atomic.Int64
	r.store.Intercept(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if path.Ext(request.URL.Path) == ".tar" && path.Base(request.URL.Path) != name {
			forOthers.Add(1)
		}
		serve(w, request)
	})
	c := r.mounted(true, "--scan", "on-demand")
	c.within = "by-shard"
	c.source = func() (string, error) { return url + fmt.Sprintf("train-{000000..%06d}.tar", shards-1), nil }
	for range r.runs {
		seconds, err := r.shell(`curl -sf "$1" >/dev/null`, url+name)
		if err := errors.Join(err, os.RemoveAll(r.cacheDir())); err != nil {
			return err
		}
		r.rates.addTime("streaming the shard", seconds)
		r.store.Sent()
		start := time.Now()
		err = r.with(c, func(root string) error {
			_, err := r.shell(`ls -l "$1" >/dev/null; cat "$1/$2" >/dev/null`, root, strings.TrimSuffix(name, ".tar")+"/"+r.spec.Name(7))
			r.rates.addTime("shardfs", time.Since(start).Seconds())
			return errors.Join(err, r.noteFetched(root))
		})
		if err != nil {
			return err
		}
	}
	r.report(r.rates, "seconds")
	r.atMost("shardfs / streaming the shard", r.rates.ratio("shardfs", "streaming the shard"), 1.2)
	r.atMost("bytes fetched / one shard, worst run", r.fetched.most("bytes")/float64(len(data)), 1)
	r.atMost("requests for other shards", float64(forOthers.Load()), 0)
	return nil
}

func (r *remote) noteFetched(root string) error {
	_, bytes := r.store.Sent()
	r.fetched.add("bytes", float64(bytes))
	return r.noteResident(root)
}

// browse runs look on fresh mounts, and notes what has been fetched once a background download would have shown.
func (r *remote) browse(c contender, look func(root string, rng *rand.Rand) error) error {
	rng := rand.New(rand.NewPCG(1, 0))
	err := r.alternate([]contender{c}, func(_, root string) error {
		err := look(root, rng)
		time.Sleep(2 * time.Second)
		return errors.Join(err, r.noteFetched(root))
	})
	r.report(r.fetched, "bytes")
	return err
}

func (r *remote) largeMembers() error {
	c := r.mounted(true)
	c.source = func() (string, error) {
		url, err := r.served(r.shards)()
		r.store.Sent()
		return url + fmt.Sprintf("/train-{000000..%06d}.tar", r.spec.Shards-1), errors.Join(err, os.RemoveAll(r.cacheDir()))
	}
	err := r.browse(c, func(string, *rand.Rand) error { return nil })
	r.atMost("bytes fetched / the shards, worst run", r.fetched.most("bytes")/r.shardBytes, 0.03)
	return err
}

func (r *remote) fileCommand() error {
	const samples = 200
	err := r.browse(r.mounted(true), func(root string, rng *rand.Rand) error {
		var paths []string
		for _, i := range rng.Perm(r.spec.Files)[:samples] {
			paths = append(paths, filepath.Join(root, r.spec.Name(i)))
		}
		_, err := r.output("file", paths...)
		return err
	})
	r.atMost("bytes fetched / the samples, worst run", r.fetched.most("bytes")/float64(samples*r.spec.Size), 3)
	return err
}

// mappedRows reads through a mapping, as NumPy does, for which the kernel reads further ahead than for pread.
func (r *remote) mappedRows() error {
	const script = `
import mmap, random, sys
random.seed(sys.argv[2])
with open(sys.argv[1], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as rows:
    for row in random.sample(range(len(rows) // 4096), 100):
        rows[row * 4096 : (row + 1) * 4096]
`
	err := r.browse(r.mounted(true), func(root string, rng *rand.Rand) error {
		_, err := r.output(r.python, "-c", script, filepath.Join(root, r.spec.Name(0)), fmt.Sprint(rng.Uint32()))
		return err
	})
	r.atMost("MB fetched, worst run", r.fetched.most("bytes")/1e6, 30)
	return err
}

func (b *bench) findOneKey() error {
	d := b.dataset(emptyFiles(10_000_000, 1000))
	key := strings.TrimSuffix(filepath.Base(d.spec.Name(d.spec.Files/2)), ".bin")
	shards, err := d.indexed()
	if err != nil {
		return err
	}
	c := d.shardfsWith("find")
	c.source = d.indexed
	var f figures
	for range b.runs {
		seconds, err := b.shell(`"$1" ls --cache-dir "$2" --match "$3" "$4" | grep -q .`, b.shardfs, d.cacheDir(), key, shards)
		if err != nil {
			return err
		}
		f.addTime("ls --match", seconds)
		err = b.with(c, func(root string) error {
			seconds, err := b.shell(`find "$1" -name "$2.*" | grep .`, root, key)
			f.addTime("find", seconds)
			return err
		})
		if err != nil {
			return err
		}
	}
	b.report(f, "seconds")
	b.atMost("ls --match / find", f.ratio("ls --match", "find"), 0.1)
	return nil
}
