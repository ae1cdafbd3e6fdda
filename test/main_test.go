package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"shardfs/test/internal/tools"
)

// shardfs is the command under test. It has the race detector if the tests do.
var (
	shardfs      string
	raceDetector bool
)

// shared is for what several tests use and none changes.
var shared string

func TestMain(m *testing.M) {
	if job := os.Getenv(readerVariable); job != "" {
		log.Fatal(soakReader(job))
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if shared, err = os.MkdirTemp("", "shardfs-test"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(shared)
	if err := os.Chmod(shared, 0o755); err != nil { // one test runs the command as another user
		return 0, err
	}
	shardfs = filepath.Join(shared, "shardfs")
	info, _ := debug.ReadBuildInfo()
	raceDetector = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-race", "-o", shardfs, "../cmd/shardfs")
	if !raceDetector { // as make build has it
		build.Args[2], build.Env = "-trimpath", append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building: %w: %s", err, out)
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SHARDFS_") && name != "SHARDFS_DEV_DIR" {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	err = errors.Join(err, isolateFromTheCloud(),
		os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(shared, "race")),
		os.Setenv("SHARDFS_CACHE_DIR", filepath.Join(shared, "cache")))
	if err != nil {
		return 0, err
	}
	code = m.Run()
	reports, _ := filepath.Glob(filepath.Join(shared, "race.*"))
	for _, path := range reports {
		report, _ := os.ReadFile(path)
		err = errors.Join(err, errors.New(string(report)))
	}
	return code, err
}

// lacks skips a test whose prerequisite cannot be had. In CI all must be there.
func lacks(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

func needProgram(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			lacks(t, name)
		}
	}
}

func needFUSE(t *testing.T) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		lacks(t, "FUSE: "+err.Error())
	}
	device.Close()
	if os.Geteuid() != 0 {
		needProgram(t, "fusermount3")
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if err := exec.Command("unshare", "--mount", "true").Run(); err != nil {
		lacks(t, "root, to make a mount namespace")
	}
}

// needPython returns an interpreter that has the given modules.
func needPython(t *testing.T, modules ...string) string {
	t.Helper()
	const probe = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	own, _ := tools.Python()
	for _, python := range []string{own, "/usr/bin/python3"} {
		if exec.Command(python, append([]string{"-c", probe}, modules...)...).Run() == nil {
			return python
		}
	}
	lacks(t, "Python with "+strings.Join(modules, ", "))
	return ""
}

// patience is how long anything may take before it counts as hung.
const patience = 4 * time.Minute

type result struct {
	stdout, stderr string
	code           int
}

func run(t *testing.T, program string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 10*time.Second
	if err := cmd.Run(); err != nil && (cmd.ProcessState == nil || ctx.Err() != nil || errors.Is(err, exec.ErrWaitDelay)) {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func succeed(t *testing.T, program string, args ...string) result {
	t.Helper()
	r := run(t, program, args...)
	if r.code != 0 {
		t.Fatalf("%s %q: exit %d\n%s%s", program, args, r.code, r.stdout, r.stderr)
	}
	return r
}

// shell runs a script with the given arguments and returns what it prints.
func shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	return strings.TrimSpace(succeed(t, "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...).stdout)
}

// eventually waits for something that gives no event to wait on.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func atMost(t *testing.T, what string, got, most int64) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %d, want at most %d", what, got, most)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o644))
	return path
}
