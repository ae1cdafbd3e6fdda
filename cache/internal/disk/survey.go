package disk

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// usage is what the segments of one shard take.
type usage struct {
	charged int64 // against the bound
	held    int64 // about how much of the shard they hold
}

var (
	hashName    = regexp.MustCompile(`^[0-9a-f]{32}$`)
	segmentName = regexp.MustCompile(`^[0-9]+$`)
)

// ownEntries lists the entries of a directory whose names this package could have made.
// Nothing else is counted or removed, and nothing is removed recursively.
func ownEntries(dir string, name *regexp.Regexp) []os.DirEntry {
	info, err := os.Lstat(dir)
	if err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed holds nothing
	return slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !name.MatchString(e.Name()) })
}

func measure(shardDir string) (u usage) {
	for _, e := range ownEntries(shardDir, segmentName) {
		info, err := e.Info()
		if err == nil {
			u.charged += charge(info.Size())
			allocated := min(info.Sys().(*syscall.Stat_t).Blocks*512, info.Size())
			u.held += allocated * pageSize / (pageSize + sumSize) // without the checksums
		}
	}
	return u
}

// A survey is what the directory really holds.
type survey struct {
	shards  map[string]usage // by key
	records []record
}

// survey corrects the ledger, and removes the records that describe nothing.
func (l *ledger) survey() (survey, error) {
	s := survey{shards: map[string]usage{}}
	var used int64
	for _, e := range ownEntries(filepath.Join(l.dir, shardsDir), hashName) {
		s.shards[e.Name()] = measure(filepath.Join(l.dir, shardsDir, e.Name()))
		used += s.shards[e.Name()].charged
	}
	for _, e := range ownEntries(filepath.Join(l.dir, datasetsDir), hashName) {
		r := readRecord(filepath.Join(l.dir, datasetsDir, e.Name()))
		if r.inUse || slices.ContainsFunc(r.Keys, func(key string) bool { return s.shards[key].charged > 0 }) {
			s.records = append(s.records, r)
		} else {
			_ = os.Remove(r.path) // tried again by the next survey
		}
	}
	return s, l.set(used)
}

// evict removes the shards that were mounted longest ago until the directory is
// down to target, or only those of live mounts are left. With includeOwn it goes on
// to the tier's own, unless another mount has them as well.
func (t *Tier) evict(l *ledger, target int64, includeOwn bool) error {
	if includeOwn {
		if err := t.lease.end(); err != nil {
			return err
		}
		t.lease = nil
	}
	s, err := l.survey()
	if err != nil {
		return err
	}
	lastUsed := map[string]time.Time{}
	for _, r := range s.records {
		for _, key := range r.Keys {
			if r.inUse {
				delete(s.shards, key)
			} else if r.lastUsed.After(lastUsed[key]) {
				lastUsed[key] = r.lastUsed
			}
		}
	}
	used := l.used
	oldestFirst := func(a, b string) int { return cmp.Or(lastUsed[a].Compare(lastUsed[b]), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(s.shards), oldestFirst) {
		if used > target {
			used -= removeSegments(filepath.Join(l.dir, shardsDir, key), used-target)
		}
	}
	if includeOwn {
		t.lease, err = takeLease(t.cfg, t.keys)
	}
	return errors.Join(err, l.set(used))
}

// removeSegments frees at least enough bytes, or all that the shard has.
func removeSegments(shardDir string, enough int64) (freed int64) {
	for _, e := range slices.Backward(ownEntries(shardDir, segmentName)) {
		info, err := e.Info()
		if freed < enough && err == nil && os.Remove(filepath.Join(shardDir, e.Name())) == nil {
			freed += charge(info.Size())
		}
	}
	_ = os.Remove(shardDir) // it fails while segments are left
	return freed
}

// A Dataset is the shards of one mount, past or present.
type Dataset struct {
	Label      string
	Shards     int
	Size, Held int64
	LastUsed   time.Time
	InUse      bool
}

// List returns the datasets that dir holds parts of, the latest first, and about
// how many bytes it holds in all. Datasets may share shards.
func List(dir string) (datasets []Dataset, held int64, err error) {
	err = inspect(dir, func(_ *ledger, s survey) error {
		for _, r := range s.records {
			d := Dataset{Label: r.Label, Shards: len(r.Keys) - r.Uncounted, Size: r.Size, LastUsed: r.lastUsed, InUse: r.inUse}
			for _, key := range r.Keys {
				d.Held += s.shards[key].held
			}
			d.Held = min(d.Held, d.Size)
			if d.InUse {
				d.LastUsed = time.Now()
			}
			datasets = append(datasets, d)
		}
		held = s.held()
		return nil
	})
	slices.SortStableFunc(datasets, func(a, b Dataset) int { return b.LastUsed.Compare(a.LastUsed) })
	return datasets, held, err
}

// Clear removes all shard data from dir, and returns about how much that was.
// Live mounts fetch what they need again.
func Clear(dir string) (held int64, err error) {
	err = inspect(dir, func(l *ledger, s survey) error {
		held = s.held()
		for key := range s.shards {
			removeSegments(filepath.Join(dir, shardsDir, key), math.MaxInt64)
		}
		_, err := l.survey()
		if err != nil || l.used == 0 {
			return err
		}
		return fmt.Errorf("%d bytes in %s cannot be removed; check its permissions", l.used, dir)
	})
	return held, err
}

func (s survey) held() (bytes int64) {
	for _, u := range s.shards {
		bytes += u.held
	}
	return bytes
}

// inspect calls look with the ledger locked and a new survey, unless there is no directory.
func inspect(dir string, look func(*ledger, survey) error) error {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	l, err := lockLedger(dir, time.Minute)
	if err != nil {
		return err
	}
	defer l.unlock()
	s, err := l.survey()
	if err != nil {
		return err
	}
	return look(l, s)
}
