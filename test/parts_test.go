package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// writeParts returns the directory of the parts. Each has a cache of its own, as on another machine.
func writeParts(t *testing.T, parts int, args ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "parts")
	for k := range parts {
		succeed(t, shardfs, append([]string{"index", "--cache-dir", t.TempDir(), "--part", fmt.Sprint(k, "/", parts), "--output", dir}, args...)...)
	}
	return dir
}

func sameInParts(t *testing.T, parts int, args ...string) {
	t.Helper()
	out := t.TempDir()
	succeed(t, shardfs, append([]string{"index", "--cache-dir", t.TempDir(), "--output", out + "/single"}, args...)...)
	dir := writeParts(t, parts, args...)
	succeed(t, shardfs, append([]string{"index", "--cache-dir", t.TempDir(), "--merge", dir, "--output", out + "/merged"}, args...)...)
	shell(t, `cmp "$1"/single "$1"/merged`, out)
}

func TestAMergedIndexIsTheOneThatASingleRunWrites(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		shards := make([][]member, len(randomStems))
		for i := range shards {
			shards[i] = randomMembers(rng, "a", "a", "b", "001", "\xff")
		}
		dir := writeShards(t, rng, shards)
		shell(t, `cd "$1"; find . -name '*.tar' | sed -n 1p | xargs gzip`, dir)
		if rng.IntN(2) == 0 {
			succeed(t, shardfs, "index", filepath.Join(dir, "sub"))
		}
		sameInParts(t, 1+rng.IntN(5), "--label", pick(rng, "cls", "dir", "json:y"), "--key-dot", pick(rng, "first", "last"), dir)
	})
}

func TestAMergeReadsNoShardAndEachPartOnlyItsOwn(t *testing.T) {
	t.Parallel()
	dir := generate(t, synthetic.Spec{Files: 50, Size: 1000, Shards: 5, Classes: 2})
	s, parts := serve(t, dir), t.TempDir()
	asked := noteRequests(s)
	for k, want := range []string{"train-000000.tar train-000002.tar train-000004.tar", "train-000001.tar train-000003.tar"} {
		succeed(t, shardfs, "index", "--part", fmt.Sprint(k, "/2"), "--output", parts, numberedURL(s, 5))
		equal(t, "shards of a part", asked(), want)
	}
	equal(t, "bytes for the parts", sentBytes(s), bytesOf(t, dir))
	succeed(t, shardfs, "index", "--merge", parts, "--output", dir, numberedURL(s, 5))
	equal(t, "samples", mount(t, s.URL+"/").stats().Samples, 50)
	equal(t, "bytes to merge and mount", sentBytes(s), 0)
}

func TestAMissingStaleOrForeignPartIsNamed(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar": tarOf("b.x"), "2.tar": tarOf("c.x")})
	other := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar": tarOf("b.x"), "9.tar": tarOf("c.x")})
	parts := writeParts(t, 3, dir)
	for script, want := range map[string]string{
		`rm part-1-of-3.index`:                                         "is missing; run the parts with these numbers again: 1",
		`cp part-0-of-3.index part-1-of-3.index`:                       "another job",
		`"$2" index --part 1/3 --output . "$4"`:                        "another job",
		`"$2" index --key-dot last --part 1/3 --output . "$3"`:         "another job",
		`printf X | dd of=part-1-of-3.index bs=1 seek=20 conv=notrunc`: "is damaged",
		`truncate -s 100 part-1-of-3.index`:                            "cut short",
		`printf X | dd of="$3"/1.tar bs=1 seek=512 conv=notrunc`:       "is stale: shard " + dir + "/1.tar",
	} {
		shell(t, `cd "$1"; `+script+` 2>&1`, parts, shardfs, dir, other)
		wantRefusal(t, run(t, shardfs, "index", "--merge", parts, "--output", t.TempDir(), dir), 1, "part-1-of-3.index", want)
		succeed(t, shardfs, "index", "--part", "1/3", "--output", parts, dir)
		succeed(t, shardfs, "index", "--merge", parts, "--output", t.TempDir(), dir)
	}
	succeed(t, shardfs, "index", "--part", "0/2", "--output", parts, dir)
	wantRefusal(t, run(t, shardfs, "index", "--merge", parts, dir), 1, "parts of two jobs", "part-0-of-2.index")
	wantRefusal(t, run(t, shardfs, "index", "--merge", t.TempDir(), dir), 1, "--part")
	wantRefusal(t, run(t, shardfs, "index", "--part", "3/3", "--output", parts, dir), 2, "K from 0")
	wantRefusal(t, run(t, shardfs, "index", "--part", "0/3", dir), 2, "--output")
}

var withSlurm = flag.Bool("slurm", false, "run TestSlurm, which needs root and Debian's Slurm")

// TestSlurm runs the documented scripts under a Slurm of one node.
func TestSlurm(t *testing.T) {
	if !*withSlurm {
		t.Skip("make slurm runs it")
	}
	needRoot(t)
	needProgram(t, "slurmctld", "slurmd", "munged", "sbatch", "ip")
	home := directoryOf(t, map[string][]byte{
		"index-all.sh":   []byte(exampleText(t, "indexing.md", "Slurm", "sh")),
		"with-shards.sh": []byte(exampleText(t, "containers.md", "Slurm", "sh")),
	})
	check(t, synthetic.Spec{Files: 100, Size: 1000, Shards: 20, Classes: 2}.WriteShards(home+"/data"))
	out := shell(t, `cd "$2"; chmod +x *.sh; PATH="$(dirname "$1"):$PATH" "$3" sh -ec '
		shardfs index --output single data >/dev/null
		./index-all.sh "$PWD/data" 6 >/dev/null
		while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done
		cmp single data/shardfs.index; ls parts | wc -l
		SLURM_TMPDIR=$PWD USER=me srun --ntasks-per-node=1 ./with-shards.sh "$PWD/data" sh -c "ls \$MOUNT/files; exit 3" 2>/dev/null || echo $?
		ls me; grep -c shardfs /proc/self/mounts || :'`, shardfs, home, filepath.Join(tools.Checkout(), "test/slurm.sh"))
	equal(t, "output", strings.Join(strings.Fields(out), " "), "6 000 001 3 shardfs 0")
}
