// Package tools finds the programs that test/tools.sh installs.
package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Dir is where test/tools.sh installs, and where the benchmarks keep their data.
func Dir() string {
	if dir := os.Getenv("SHARDFS_DEV_DIR"); dir != "" {
		return dir
	}
	cache, _ := os.UserCacheDir() // without one, a relative path will do
	return filepath.Join(cache, "shardfs-dev")
}

// Find returns a program of one of the environments in Dir, or else of PATH.
func Find(environment, program string) (string, error) {
	if path, err := exec.LookPath(filepath.Join(Dir(), environment, "bin", program)); err == nil {
		return path, nil
	}
	return exec.LookPath(program)
}

// Python returns the interpreter that has PyTorch, if any has.
func Python() (string, error) { return Find("torch", "python3") }

// Checkout returns the root of the source tree.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Script returns the path of a file in test/python.
func Script(name string) string { return filepath.Join(Checkout(), "test", "python", name) }
