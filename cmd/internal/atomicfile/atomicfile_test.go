package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileIsReplacedAndALinkIsWrittenThrough(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	err := errors.Join(os.WriteFile(file, []byte("a longer text"), 0o600), os.Symlink("file", link))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, link} {
		writeErr := Write(path, []byte(path))
		got, readErr := os.ReadFile(file)
		entries, listErr := os.ReadDir(dir)
		if err := errors.Join(writeErr, readErr, listErr); err != nil || string(got) != path || len(entries) != 2 {
			t.Errorf("after a write to %s the file has %q, and the directory %v: %v", path, got, entries, err)
		}
	}
}

func TestAnErrorNamesTheFileAndNotTheTemporaryOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	err := Write(path, nil)
	if want := "cannot write " + path + ": no such file or directory"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
