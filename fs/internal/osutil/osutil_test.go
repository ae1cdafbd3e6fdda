package osutil

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestAShellReadsAQuotedWordAsItWas(t *testing.T) {
	for _, text := range []string{"", "a b", "it's", `''\`, "$HOME `id` *", "two\nlines"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+ShellQuote(text)).Output()
		if err != nil || string(out) != "<"+text+">" {
			t.Errorf("%q comes back as %q: %v", text, out, err)
		}
	}
}

func TestAChangeOnItsOwnThreadReachesNoOther(t *testing.T) {
	before, err := os.Readlink("/proc/self/cwd")
	if err != nil {
		t.Fatal(err)
	}
	for range 100 {
		OnOwnThread(func() {
			if syscall.Gettid() == syscall.Getpid() {
				t.Error("it runs on the first thread")
			}
			if syscall.Unshare(syscall.CLONE_FS) == nil { // a container may forbid it
				_ = syscall.Chdir("/")
			}
		})
		if now, _ := syscall.Getwd(); now != before {
			t.Fatalf("the working directory has become %s", now)
		}
	}
}
