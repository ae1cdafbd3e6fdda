// Command bench measures shardfs beside its peers, in one run on one machine.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"shardfs/cmd/results"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// A row is one piece of work and its targets.
type row struct {
	name      string
	run       func(*bench) error
	onRequest bool
}

var rows = []row{
	{name: "small", run: (*bench).smallFiles},
	{name: "small-no-ioctl", run: (*bench).withoutIoctl},
	{name: "cold-small", run: (*bench).coldSmallFiles},
	{name: "cold-ordered", run: func(b *bench) error { return b.coldFiles("ordered") }},
	{name: "cold-shuffled", run: func(b *bench) error { return b.coldFiles("shuffled") }},
	{name: "imagefolder", run: (*bench).imageFolder},
	{name: "listing", run: (*bench).listing},
	{name: "mount", run: (*bench).mountTimes},
	{name: "scale", run: (*bench).scale},
	{name: "many-shards", run: (*bench).manyShards},
	{name: "index-memory", run: (*bench).indexMemory},
	{name: "find-key", run: (*bench).findOneKey},
	{name: "read-paths", run: (*bench).readPaths},
	{name: "gzip", run: gzipFormat.row},
	{name: "zstd", run: zstdFormat.row},
	{name: "store-ordered", run: fromStore(storeSpec, 256, (*remote).inOrder)},
	{name: "store-clouds", run: fromStore(storeSpec, 256, (*remote).inOrderFromClouds)},
	{name: "store-pairs", run: fromStore(pairSpec, 256, (*remote).pairsInOrder)},
	{name: "store-shuffled", run: fromStore(storeSpec, defaultMemory, (*remote).shuffled)},
	{name: "store-fill", run: fromStore(storeSpec, defaultMemory, (*remote).filled)},
	{name: "store-remount", run: fromStore(storeSpec, 128, (*remote).remounted)},
	{name: "store-quarter", run: fromStore(storeSpec, 128, (*remote).quarterCached)},
	{name: "store-subset", run: fromStore(storeSpec, defaultMemory, (*remote).subset)},
	{name: "store-cat", run: fromStore(storeSpec, defaultMemory, (*remote).lookAround)},
	{name: "store-file", run: fromStore(storeSpec, defaultMemory, (*remote).fileCommand)},
	{name: "store-rows", run: fromStore(arraySpec, defaultMemory, (*remote).mappedRows)},
	{name: "store-video", run: fromStore(videoSpec, defaultMemory, (*remote).largeMembers)},
	{name: "store-on-demand", run: fromStore(storeSpec, defaultMemory, (*remote).onDemand)},
	{name: "store-mount", run: fromStore(synthetic.Spec{Files: 100_000, Size: 1000, Shards: 1000, Classes: 100}, defaultMemory, (*remote).mountTime)},
	{name: "plan-store", run: fromStore(storeSpec, 256, func(r *remote) error { return r.planned(1) })},
	{name: "plan-rank", run: fromStore(storeSpec, 256, func(r *remote) error { return r.planned(8) })},
	{name: "predict-sorted", run: fromStore(storeSpec, 128, func(r *remote) error { return r.predicted("unshuffled") })},
	{name: "predict-distributed", run: fromStore(storeSpec, 128, func(r *remote) error { return r.predicted("distributed") })},
	{name: "predict-generator", run: fromStore(storeSpec, 128, func(r *remote) error { return r.predicted("generator") })},
	{name: "predict-unseeded", run: fromStore(storeSpec, 128, func(r *remote) error { return r.predicted("shuffle") })},
	{name: "predict-small", run: fromStore(smallStoreSpec, 128, (*remote).predictedSmall)},
	{name: "predict-unknown", run: fromStore(storeSpec, 128, (*remote).unpredictable)},
	{name: "predict-search", run: (*bench).seedSearch},
	{name: "shared-jobs", run: fromStore(storeSpec, defaultMemory, (*remote).sharing)},
	{name: "shared-memory", run: fromStore(tenGigabytes, 128, (*remote).crowded)},
	{name: "plan-time", run: (*bench).planTime},
	{name: "plan-accuracy", run: (*bench).accuracy},
	{name: "pack", run: (*bench).packing},
	{name: "pack-scale", run: (*bench).packingScale},
	{name: "beyond-ram", run: (*bench).beyondRAM, onRequest: true},
}

// A bench is one run of the benchmarks.
type bench struct {
	*sheet  // of the row that is running
	ctx     context.Context
	dir     string
	shardfs string
	python  string
	runs    int
	only    string
	metrics string
	name    string
}

func main() {
	b := &bench{}
	names := flag.String("rows", "", "rows to run, with commas between (default all but beyond-ram)")
	flag.StringVar(&b.dir, "dir", filepath.Join(tools.Dir(), "bench"), "where datasets are made and kept")
	flag.StringVar(&b.shardfs, "shardfs", filepath.Join(tools.Checkout(), "bin", "shardfs"), "the binary to measure")
	flag.IntVar(&b.runs, "runs", 5, "runs of each contender")
	flag.StringVar(&b.only, "only", "", "run only the contenders whose names contain this, while tuning")
	flag.StringVar(&b.metrics, "out", "metrics", "where each row gets a folder of results")
	flag.StringVar(&b.name, "run-name", time.Now().Format("20060102-150405"), "the start of those folders' names")
	flag.Parse()
	if err := b.run(*names); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(names string) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.onRequest })
	if names != "" {
		chosen = nil
		for name := range strings.SplitSeq(names, ",") {
			i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
			if i < 0 {
				return fmt.Errorf("there is no row %q; docs/performance.md lists them", name)
			}
			chosen = append(chosen, rows[i])
		}
	}
	var stop func()
	b.ctx, stop = signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	b.python, err = tools.Python()
	if err != nil {
		return err
	}
	version, err := b.output(b.python, "--version")
	if err != nil {
		return err
	}
	kernel, _ := b.output("uname", "-sr")
	fmt.Printf("%s, %d cores, %s, medians of %d runs\n", kernel, runtime.NumCPU(), version, b.runs)
	for _, r := range chosen {
		fmt.Printf("\n== %s\n", r.name)
		if err := b.runRow(r); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	fmt.Printf("\nfor a report: shardfs bench compare %s-*\n", filepath.Join(b.metrics, b.name))
	return nil
}

// runRow gives a row a copy of the bench, which it may change.
func (b *bench) runRow(r row) error {
	version, versionErr := b.output(b.shardfs, "--version")
	dirErr := os.MkdirAll(b.dir, 0o777)
	filesystem, err := results.FilesystemOf(b.dir)
	if err := errors.Join(versionErr, dirErr, err); err != nil {
		return err
	}
	out, err := results.Create(b.metrics, results.Metadata{
		Run: b.name + "-" + r.name, Workload: r.name, Version: strings.TrimPrefix(version, "shardfs "),
		Settings: map[string]any{"runs": b.runs, "only": b.only}, Filesystem: filesystem,
	})
	if err != nil {
		return err
	}
	own := *b
	own.sheet = &sheet{out: out, opened: time.Since(began)}
	err = r.run(&own)
	_, closeErr := out.Close(err)
	return errors.Join(err, own.failed, closeErr)
}
