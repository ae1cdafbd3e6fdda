// Package console writes the command's messages and progress bar to standard
// error, and a daemon's messages to its log.
package console

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// A Console is a slog.Handler that prints each message as one line.
type Console struct {
	mu      sync.Mutex
	out     *os.File
	written func() // is set once messages are stamped

	began    time.Time
	progress *mpb.Progress
	bar      *mpb.Bar
}

// New returns a console that writes to out.
func New(out *os.File) *Console { return &Console{out: out} }

// Stamp puts the time before every later message, and calls written after it.
func (c *Console) Stamp(written func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = written
}

// Enabled implements slog.Handler.
func (c *Console) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// WithAttrs implements slog.Handler. Messages are whole sentences and have none.
func (c *Console) WithAttrs([]slog.Attr) slog.Handler { return c }

// WithGroup implements slog.Handler.
func (c *Console) WithGroup(string) slog.Handler { return c }

// Handle implements slog.Handler.
func (c *Console) Handle(_ context.Context, r slog.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeBar()
	prefix := "shardfs: "
	if c.written != nil {
		defer c.written()
		prefix = r.Time.Format(time.RFC3339) + " "
	}
	if r.Level == slog.LevelWarn {
		prefix += "warning: "
	}
	_, err := fmt.Fprintln(c.out, prefix+Printable(ForUser(r.Message)))
	return err
}

var (
	password = regexp.MustCompile(`(?i)(https?:/+)[^/\s]*@`)
	query    = regexp.MustCompile(`(?i)(?:(https?:/[^?\s]*)\?|\?[\w.-]+=)(?:[^\s"]*[^\s":])?`)
)

// WithoutSecrets is for a URL that was given where none is expected, such as in
// place of the mount point, or that lacks its scheme. It is quoted as any
// other argument would be.
func WithoutSecrets(message string) string {
	return query.ReplaceAllString(password.ReplaceAllString(message, "$1"), "$1")
}

// Printable escapes whatever in s could break a line or drive a terminal.
func Printable(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:n]), `"`))
		}
		s = s[n:]
	}
	return b.String()
}

// barDelay keeps a bar from flashing up for work that is over at once.
const barDelay = 150 * time.Millisecond

// Progress returns a function that shows a bar for some work, on a terminal only.
func (c *Console) Progress(work string) func(done, total int64) {
	return func(done, total int64) { c.showBar(work, done, total) }
}

func (c *Console) showBar(work string, done, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.began.IsZero() {
		c.began = time.Now()
	}
	if c.bar == nil {
		if time.Since(c.began) < barDelay || !term.IsTerminal(int(c.out.Fd())) {
			return
		}
		c.progress = mpb.New(mpb.WithOutput(c.out), mpb.WithWidth(40))
		c.bar = c.progress.AddBar(0,
			mpb.PrependDecorators(decor.Name(work+" "), decor.CountersKibiByte("% .1f / % .1f")),
			mpb.AppendDecorators(decor.Percentage(), decor.Name(", left: "), decor.NewAverageETA(decor.ET_STYLE_GO, c.began, nil)))
	}
	c.bar.SetTotal(total, false)
	c.bar.SetCurrent(max(done, c.bar.Current()))
}

// EndProgress removes the bar, if there is one.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeBar()
}

func (c *Console) removeBar() {
	if c.bar != nil {
		c.bar.Abort(true)
		c.progress.Wait()
		c.bar, c.progress = nil, nil
	}
}
