package console

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestPrintableEscapesOnlyWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{
		`member "猫 é\1.jpg"`: `member "猫 é\1.jpg"`,
		"a\nb\r\tc\x00":      `a\nb\r\tc\x00`,
		"\x1b[2J\x7f\u009b":  `\x1b[2J\x7f\u009b`,
		"\u202egpj\u2028":    `\u202egpj\u2028`,
		"caf\xe9 \ufffd":     `caf\xe9 ` + "\ufffd",
	} {
		if got := Printable(text); got != want {
			t.Errorf("Printable(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAFileGetsOneLineForEachMessageAndNoBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, err := os.Create(filepath.Join(t.TempDir(), "log"))
		if err != nil {
			t.Fatal(err)
		}
		defer out.Close()
		c := New(out)
		log := slog.New(c)
		c.Progress("indexing")(1, 10)
		time.Sleep(time.Minute) // on the test's own clock
		c.Progress("indexing")(5, 10)
		log.Debug("unseen")
		log.Info("mounted")
		log.Warn("a name with\na line end")
		c.Stamp(func() {})
		log.Error("a read failed")
		c.EndProgress()

		want := "shardfs: mounted\nshardfs: warning: a name with\\na line end\n" + time.Now().Format(time.RFC3339) + " a read failed\n"
		if got, err := os.ReadFile(out.Name()); string(got) != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	})
}

func TestAHiddenQueryLeavesItsColon(t *testing.T) {
	got := WithoutSecrets("list az://c/keys?sig=a:b: it must be a file, as https://h/a?b is")
	if want := "list az://c/keys: it must be a file, as https://h/a is"; got != want {
		t.Errorf("got %q", got)
	}
}
