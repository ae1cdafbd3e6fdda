package test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

// exampleText returns the code under a heading of a page.
func exampleText(t *testing.T, page, heading, language string) string {
	t.Helper()
	code := regexp.MustCompile("(?s)# " + heading + "\n.*?```" + language + "\n(.*?)```").FindSubmatch(readFile(t, filepath.Join(tools.Checkout(), "docs", page)))
	if code == nil {
		t.Fatalf("%s has no example under %q", page, heading)
	}
	return string(code[1])
}

func example(t *testing.T, page, heading string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "example.py"), []byte(exampleText(t, page, heading, "python")))
}

const pictures = 301

// pictureShards are uneven, and hold what test/python/training.py expects.
func pictureShards(t *testing.T) string {
	files, n := map[string][]byte{}, 0
	for shard, count := range []int{200, 1, 100} {
		var members []member
		for range count {
			picture, encoded := image.NewRGBA(image.Rect(0, 0, 1, 1)), new(bytes.Buffer)
			picture.Set(0, 0, color.RGBA{uint8(n), uint8(n >> 8), uint8(n % 13), 255})
			check(t, png.Encode(encoded, picture))
			members = append(members, member{name: fmt.Sprint(n, ".cls"), data: fmt.Sprint(n % 13)}, member{name: fmt.Sprint(n, ".png"), data: encoded.String()})
			n++
		}
		files[fmt.Sprint(shard, ".tar")] = pack(tar.FormatUSTAR, members...)
	}
	return directoryOf(t, files)
}

// planned returns the numbers of the pictures in a plan.
func planned(m *mounted, name string) (numbers []string) {
	for _, path := range m.plan(name) {
		numbers = append(numbers, strings.TrimSuffix(filepath.Base(path), ".png"))
	}
	return numbers
}

func TestTheExamplesOfEpochPlans(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision", "accelerate"), pictureShards(t)
	environment := func(seen string) []string {
		return []string{"PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + filepath.Dir(tools.Script("training.py")), "SEEN=" + seen}
	}

	t.Run("in one process", func(t *testing.T) {
		m, seen := mount(t, dir), filepath.Join(t.TempDir(), "seen")
		succeed(t, "env", append(environment(seen), "MOUNT="+m.point, python, "-c", "import runpy, sys; [runpy.run_path(p) for p in sys.argv[1:]]",
			example(t, "epochs.md", "ImageFolder"), example(t, "epochs.md", "A file list"), example(t, "epochs.md", "Resuming"))...)
		first, second := planned(m, "42/0/0-of-1.txt"), planned(m, "42/1/0-of-1.txt")
		equal(t, "the samples", fmt.Sprint(strings.Fields(string(readFile(t, seen+".0")))), fmt.Sprint(slices.Concat(first, second, first, second, second[96:])))
	})

	server := startMinIO(t)
	server.upload(dir, "pictures/")
	for _, heading := range []string{"torchrun", "Accelerate"} {
		t.Run(heading, func(t *testing.T) {
			mounts, seen := [2]*mounted{}, filepath.Join(t.TempDir(), "seen")
			for rank := range mounts {
				mounts[rank] = mountFresh(t, "--endpoint-url", server.url, "s3://data/pictures")
			}
			_, port, _ := net.SplitHostPort(freeAddress(t))
			succeed(t, "env", append(environment(seen), "GLOO_SOCKET_IFNAME=lo", "ACCELERATE_USE_CPU=true", "MOUNT0="+mounts[0].point, "MOUNT1="+mounts[1].point,
				python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port="+port, "--no-python",
				"sh", "-c", `MOUNT=$(printenv MOUNT$RANK) exec "$0" "$1"`, python, example(t, "epochs.md", heading))...)
			var firstEpoch []string
			for rank := range mounts {
				steps := strings.Split(strings.TrimSpace(string(readFile(t, fmt.Sprint(seen, ".", rank)))), "\n")
				equal(t, "steps", len(steps), 2*5)
				firstEpoch = append(firstEpoch, strings.Fields(strings.Join(steps[:5], " "))...)
			}
			equal(t, "samples, and distinct ones", [2]int{len(firstEpoch), len(slices.Compact(slices.Sorted(slices.Values(firstEpoch))))}, [2]int{pictures + 1, pictures})
		})
	}
}
