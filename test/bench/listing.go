package main

import (
	"fmt"
	"os"

	"shardfs/cmd/results"
)

// listing has shardfs bench walk each tree twice, the first time from empty caches.
func (b *bench) listing() error {
	d := b.dataset(millionSpec)
	out, err := os.MkdirTemp("", "shardfs-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(out)
	b.out.DroppedCaches()
	for _, work := range []struct{ name, flag string }{{"names", "--stat=false"}, {"with stat", "--stat"}} {
		var f figures
		passes := []string{", " + work.name + ", cold", ", " + work.name + ", warm"}
		err := b.alternate([]contender{d.shardfsWith("shardfs"), d.kernelPath(), d.kernelSquashfs(), d.looseFiles()}, func(name, root string) error {
			_, err := b.output(b.shardfs, "bench", "listing", work.flag,
				"--workers", "1", "--passes", "2", "--missing", "0", "--drop-caches", "--out", out, "--run-name", "run", root)
			if err != nil {
				return err
			}
			run, err := results.Read(out + "/run")
			if err != nil {
				return err
			}
			for i, p := range run.Summary.Phases {
				if entries := int(p.Figures["entries"]); entries != d.spec.Files+d.spec.Classes {
					return fmt.Errorf("%d entries were listed", entries)
				}
				f.addRate(name+passes[i], d.spec.Files, p.Figures["seconds"])
			}
			return os.RemoveAll(run.Path)
		})
		if err != nil {
			return err
		}
		b.report(f, "files_per_second")
		if work.name == "names" {
			b.versusLooseFiles(f, passes[0], 0.7, 1)
		}
		for i, want := range []float64{1, 0.8} {
			b.aim("shardfs / loose files"+passes[i], f.ratio("shardfs"+passes[i], "loose files"+passes[i]), want)
		}
	}
	return nil
}
