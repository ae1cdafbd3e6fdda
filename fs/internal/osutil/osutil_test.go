package osutil

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestAShellReadsAQuotedWordAsItWas(t *testing.T) {
	for _, text := range []string{"", "a b", "it's", `''\`, "$HOME `id` *", "two\nlines"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+ShellQuote(text)).Output()
		if err != nil || string(out) != "<"+text+">" {
			t.Errorf("%q comes back as %q: %v", text, out, err)
		}
	}
}

func TestAThreadOfItsOwnEndsWithTheCall(t *testing.T) {
	for range 100 {
		var thread int
		OnOwnThread(func() { thread = syscall.Gettid() })
		deadline := time.Now().Add(30 * time.Second)
		for threadExists(thread) {
			if time.Now().After(deadline) {
				t.Fatalf("thread %d of process %d goes on, and may run other goroutines", thread, os.Getpid())
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func threadExists(id int) bool {
	_, err := os.Stat(fmt.Sprint("/proc/self/task/", id))
	return err == nil
}
