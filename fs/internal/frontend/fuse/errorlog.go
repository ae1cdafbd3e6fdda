package fuse

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// errorsPerMinute keeps a loader that skips bad samples from filling the disk
// with the log of one bad shard.
const errorsPerMinute = 100

// An errorLog logs the causes of failed requests, at a bounded rate.
type errorLog struct {
	mu      sync.Mutex
	since   time.Time
	logged  int
	dropped int
}

func (l *errorLog) log(log *slog.Logger, err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= time.Minute {
		l.since = now
		l.logged = 0
	}
	switch {
	case l.logged == errorsPerMinute:
		l.dropped++
		return
	case l.dropped > 0:
		log.Error(fmt.Sprintf("%v (after %d errors that were not logged)", err, l.dropped))
	default:
		log.Error(err.Error())
	}
	l.logged++
	l.dropped = 0
}
