// Package disk keeps ranges of shards in a directory that any number of mounts share. It owns
// that directory's layout, bound and eviction, and does not decide what is worth storing.
// It is only a cache: whatever fails or is damaged is a miss.
//
//	ledger             how many bytes are reserved; locked by whoever reserves or frees any
//	datasets/<hash>    which shards a mount has used; locked while one does
//	shards/<key>/<n>   segment n of one version of one shard
package disk

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/pagecache"
)

// A Shard is what a tier may hold parts of.
type Shard struct {
	ID   string // of one version of it; if empty, the shard is never stored
	Size int64

	// Fleeting says that no later mount will have this ID, so Close removes the shard.
	Fleeting bool

	// Uncounted leaves it out of the dataset's size and number of shards. That is for a
	// file whose decoded content, or whose used part, is listed too.
	Uncounted bool
}

// Config says what is to be stored where.
type Config struct {
	Dir    string
	Label  string // for people to know the shards by
	Shards []Shard

	// Bound is on all that Dir holds. If negative, it is half of the room that
	// Dir could take.
	Bound int64

	Log *slog.Logger
}

// A Tier is one mount's use of the directory. It is safe for concurrent use.
//
// It never evicts what a live mount may read, its own shards included. A dataset
// that does not fit therefore keeps a fixed part, which is hit once in every epoch.
// Keeping the latest reads instead would give a shuffled epoch almost no hits.
//
// Only reserving room for a new segment takes a lock. Reads take none.
type Tier struct {
	cfg  Config
	keys []string

	reserving sync.Mutex // guards lease, and is taken before the ledger's lock
	lease     *lease

	fullUntil   atomic.Pointer[time.Time] // no room is reserved before then
	pausedUntil atomic.Int64              // in Unix seconds; nothing is written before then

	writeWarning, damageWarning sync.Once

	counting  sync.Mutex
	held      int64     // the latest result of Held
	heldUntil time.Time // when that is to be counted again
}

// Open joins the directory, and trims it if it holds more than the bound.
func Open(cfg Config) (*Tier, error) {
	t := &Tier{cfg: cfg, keys: make([]string, len(cfg.Shards))}
	for i, s := range cfg.Shards {
		if s.ID != "" {
			t.keys[i] = fmt.Sprintf("%.16x", sha256.Sum256([]byte(s.ID)))
		}
	}
	l, err := t.lock(time.Minute)
	if err != nil {
		return nil, err
	}
	defer l.unlock()
	if t.cfg.Bound < 0 {
		var fs unix.Statfs_t
		if err := unix.Statfs(cfg.Dir, &fs); err != nil {
			return nil, errors.Join(err, t.lease.end())
		}
		t.cfg.Bound = (int64(fs.Bavail)*int64(fs.Frsize) + l.used) / 2 //nolint:unconvert // narrower on some machines
	}
	if l.used > t.cfg.Bound {
		if err := t.evict(l, t.cfg.Bound, true); err != nil {
			return nil, errors.Join(err, t.lease.end())
		}
	}
	return t, nil
}

// lock takes the ledger. It sets the directory up anew if someone has removed it.
func (t *Tier) lock(patience time.Duration) (*ledger, error) {
	l, err := lockLedger(t.cfg.Dir, patience)
	if err != nil || t.lease.isVisible() {
		return l, err
	}
	renewed, err := takeLease(t.cfg, t.keys)
	if err != nil {
		l.unlock()
		return nil, err
	}
	_ = t.lease.end() // its file is gone
	t.lease = renewed
	return l, nil
}

// Close leaves the directory. No other call may be under way or follow.
func (t *Tier) Close() {
	for i, s := range t.cfg.Shards {
		if s.Fleeting {
			removeSegments(filepath.Join(t.cfg.Dir, shardsDir, t.keys[i]), math.MaxInt64) // a survey corrects the ledger
		}
	}
	_ = t.lease.end() // at worst the shards seem older than they are
}

// Yield is Close for a tier whose shards are among those of another that is open.
// Its record goes, unless some mount still holds it.
func (t *Tier) Yield() {
	l, err := lockLedger(t.cfg.Dir, ledgerPatience)
	if err == nil {
		defer l.unlock()
		t.lease.dropRecord()
	}
	_ = t.lease.end() // as in Close
}

// Bound returns the most that the directory may hold.
func (t *Tier) Bound() int64 { return t.cfg.Bound }

func (t *Tier) segment(shard int, off int64) segment {
	start := off - off%segmentSize
	key := t.keys[shard]
	s := segment{start: start, size: min(segmentSize, t.cfg.Shards[shard].Size-start)}
	if key != "" {
		s.name = key + "/" + strconv.FormatInt(start/segmentSize, 10)
		s.path = t.cfg.Dir + "/" + shardsDir + "/" + s.name
	}
	return s
}

// Admits reports whether the bytes at an offset can be stored. It sets room aside
// for them and their neighbours, unless that has been done.
func (t *Tier) Admits(shard int, off int64) bool {
	if t.keys[shard] == "" || time.Now().Unix() < t.pausedUntil.Load() {
		return false
	}
	s := t.segment(shard, off)
	if s.exists() {
		return true
	}
	if t.isFull() {
		return false
	}
	t.reserving.Lock()
	defer t.reserving.Unlock()
	if t.isFull() { // found by the goroutine that we waited for
		return s.exists()
	}
	ok, err := t.reserve(s)
	if errors.Is(err, errBusy) {
		t.fullUntil.Store(new(time.Now().Add(2 * ledgerPatience)))
	} else if err != nil && !errors.Is(err, os.ErrNotExist) { // someone may be removing the cache
		t.pause(err)
	}
	return ok
}

func (t *Tier) isFull() bool {
	until := t.fullUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// ledgerPatience bounds the wait for the ledger, whose lock may be held by a suspended process.
const ledgerPatience = 2 * time.Second

func (t *Tier) reserve(s segment) (bool, error) {
	l, err := t.lock(ledgerPatience)
	if err != nil {
		return false, err
	}
	defer l.unlock()
	if s.exists() {
		return true, nil
	}
	cost := charge(s.fileSize())
	if l.used+cost > t.cfg.Bound {
		// A survey is slow, so it makes room for many segments, and is not repeated soon.
		began := time.Now()
		if err := t.evict(l, t.cfg.Bound-max(cost, t.cfg.Bound/32), false); err != nil {
			return false, err
		}
		if l.used+cost > t.cfg.Bound {
			t.fullUntil.Store(new(time.Now().Add(max(time.Second, 100*time.Since(began)))))
			return false, nil
		}
	}
	// The ledger goes first, so that a crash can only leave it too high, which a survey corrects.
	if err := l.set(l.used + cost); err != nil {
		return false, err
	}
	err = s.create()
	return err == nil, err
}

func (t *Tier) pause(cause error) {
	t.pausedUntil.Store(time.Now().Unix() + 30)
	t.writeWarning.Do(func() {
		t.cfg.Log.Warn(fmt.Sprintf("cannot write to the disk cache (%v); reads go on without it until it has room again; "+
			"free some, or lower [Config.DiskSize]", cause))
	})
}

// Write stores data, and reports whether it did. The data must lie in one segment, start at
// a page boundary, and end at one or at the end of the shard.
func (t *Tier) Write(shard int, off int64, data []byte) bool {
	if !t.Admits(shard, off) {
		return false
	}
	err := t.segment(shard, off).write(off, data)
	if err != nil && !errors.Is(err, os.ErrNotExist) { // someone may be clearing the cache
		t.pause(err)
	}
	return err == nil
}

// Read fills as much of the start of p as it can from one segment.
func (t *Tier) Read(shard int, p []byte, off int64) int {
	s := t.segment(shard, off)
	n, damaged := s.read(p, off)
	if damaged {
		t.Forget(shard, off+int64(n), 1)
		t.damageWarning.Do(func() {
			t.cfg.Log.Warn(fmt.Sprintf("%s in the disk cache is damaged; what fails its checksum is fetched again", s.path))
		})
	}
	return n
}

// ReadUnchecked is Read for a caller that has checksums of its own, and calls
// Forget if the bytes fail them. It saves a checksum and a copy.
func (t *Tier) ReadUnchecked(shard int, p []byte, off int64) int {
	return t.segment(shard, off).readUnchecked(p, off)
}

// Has reports whether a range within one segment has been stored.
func (t *Tier) Has(shard int, off, n int64) bool { return t.segment(shard, off).has(off, n) }

// Forget makes a range within one segment a miss.
func (t *Tier) Forget(shard int, off, n int64) { t.segment(shard, off).forget(off, n) }

// LockRange tells other mounts that a range within one segment is being fetched. It
// fails if one of them has said so first.
func (t *Tier) LockRange(shard int, off, n int64) (release func(), ok bool) {
	return t.segment(shard, off).claim(off, n)
}

// Warm reads a stored range into the kernel's page cache, and reports whether it
// is known to have been absent from there.
func (t *Tier) Warm(shard int, off, n int64) (wasCold bool) {
	return t.segment(shard, off).warm(off, n)
}

// Expect has the kernel start reading a stored range into its page cache.
func (t *Tier) Expect(shard int, off, n int64) {
	s := t.segment(shard, off)
	s.with(unix.O_RDONLY, func(fd int) { pagecache.Expect(fd, off-s.start, n) })
}

// Drop takes a range out of the kernel's page cache.
func (t *Tier) Drop(shard int, off, n int64) { t.segment(shard, off).drop(off, n) }

// Held returns about how many bytes of the tier's shards are stored. Counting
// takes a fiftieth of the time at most, so in a large cache the figure lags.
func (t *Tier) Held() int64 {
	t.counting.Lock()
	defer t.counting.Unlock()
	began := time.Now()
	if began.After(t.heldUntil) {
		t.held = 0
		for _, key := range t.keys {
			if key != "" {
				t.held += measure(filepath.Join(t.cfg.Dir, shardsDir, key)).held
			}
		}
		took := time.Since(began)
		if took > 20*time.Millisecond {
			t.heldUntil = began.Add(50 * took)
		}
	}
	return t.held
}
