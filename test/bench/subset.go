package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"shardfs/test/internal/tools"
)

// subset reads a random tenth of the samples.
func (r *remote) subset() error {
	chosen := rand.New(rand.NewPCG(1, 0)).Perm(r.spec.Files)[:r.spec.Files/10]
	slices.Sort(chosen)
	keys, err := r.form("tenth.txt", func(path string) error {
		var list strings.Builder
		for _, i := range chosen {
			list.WriteString(r.spec.Name(i) + "\n")
		}
		return os.WriteFile(path, []byte(list.String()), 0o644)
	})
	if err != nil {
		return err
	}
	var contenders []contender
	for _, order := range []string{"ordered", "shuffled"} {
		c := r.mounted(true, "--keys", keys)
		c.name = order
		contenders = append(contenders, c)
	}
	err = r.alternate(contenders, func(order, root string) error {
		args := []string{tools.Script("read_files.py"), root, keys, order, "--paced"}
		err := r.epochs(args, 1, func(int) error { return nil }, func(_ int, seconds float64) { r.rates.addRate(order, len(chosen), seconds) })
		if err != nil {
			return err
		}
		_, bytes := r.store.Sent()
		r.fetched.add(order, float64(bytes))
		return r.noteResident(root)
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	for _, c := range contenders {
		r.atMost(fmt.Sprintf("%s, bytes fetched / the subset, worst run", c.name), r.fetched.most(c.name)/float64(len(chosen)*r.spec.Size), 1.3)
	}
	return nil
}
