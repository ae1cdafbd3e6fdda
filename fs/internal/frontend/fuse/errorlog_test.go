package fuse

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestAFloodOfErrorsIsCutShortAndCounted(t *testing.T) {
	var out strings.Builder
	var l errorLog
	logAt := func(seconds int64, n int) string {
		out.Reset()
		for range n {
			l.log(slog.New(slog.NewTextHandler(&out, nil)), errors.New("bad shard"), time.Unix(seconds, 0))
		}
		return out.String()
	}
	if got := strings.Count(logAt(0, errorsPerMinute+6)+logAt(59, 1), "bad shard"); got != errorsPerMinute {
		t.Errorf("%d errors are logged in a minute", got)
	}
	if got := logAt(60, 2); strings.Count(got, "bad shard") != 2 || strings.Count(got, "after 7 errors") != 1 {
		t.Errorf("the next minute starts with %q", got)
	}
}
