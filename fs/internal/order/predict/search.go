package predict

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/guess"
)

// A search is a guess.Search.
type search interface {
	Done() <-chan struct{}
	Result() (match guess.Match, found bool, err error)
	SetPaused(bool)
	Stop()
}

// A system starts and inspects processes.
type system struct {
	startSearch func(guess.Problem) (search, error)

	// jobOf returns the process that a thread works for. It reports false if the thread has ended.
	jobOf func(thread int) (pid int, ok bool)
}

var realSystem = system{
	startSearch: func(p guess.Problem) (search, error) { return guess.StartSearch(p) },
	jobOf:       jobOf,
}

// jobOf returns the parent of a loader's worker, which runs the same program. A script that reads
// for itself is a job of its own, and not one with all else that its shell has started.
func jobOf(thread int) (pid int, ok bool) {
	process, err := procfs.NewProc(thread)
	if err != nil {
		return 0, false
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	if statErr != nil || statusErr != nil {
		return 0, false
	}
	// Those of another user are both "".
	own, _ := process.Executable()
	parents, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", stat.PPID))
	if own == parents {
		return stat.PPID, true
	}
	return status.TGID, true
}

// A job outlives the workers of one epoch. It has a budget for searches that find nothing, so that
// an order that cannot be worked out is not searched for in every epoch. The budget is enough for
// two whole searches, since the first may have begun mid-epoch.
const (
	jobBudget       = 8
	wholeSearchCost = 4
	cutSearchCost   = 1 // the epoch ended first

	maxJobs = 1024
)

const (
	// gatherTime is how long a search waits for further threads, since it needs the first worker's reads.
	gatherTime = 300 * time.Millisecond

	// A search is paused once its threads have not read for this long.
	pauseAfter = 2 * time.Second
)

// searches is the state of the search for a seed. One runs at a time.
type searches struct {
	system
	spent       map[int]int // by job
	wantedSince time.Time   // some thread has been waiting for a search since then

	// These are set while a search runs.
	running    search
	isPaused   bool
	traces     []trace
	candidates []filelist.Candidate
	jobs       []int
}

func (s *searches) done() <-chan struct{} {
	if s.running == nil {
		return nil
	}
	return s.running.Done()
}

func (s *searches) stop() {
	if s.running != nil {
		s.running.Stop()
		s.running = nil
	}
}

func (s *searches) charge(cost int) {
	if len(s.spent) > maxJobs {
		clear(s.spent)
	}
	for _, job := range s.jobs {
		s.spent[job] += cost
	}
}

// steerSearch starts, pauses or stops the search.
func (p *Predictor) steerSearch(areWaiting bool) {
	s := &p.searches
	if s.running == nil {
		if areWaiting {
			p.startSearch()
		}
		return
	}
	var unexplained []int
	var lastRead time.Time
	p.mu.Lock()
	for _, t := range s.traces {
		if t.thread.retryAfter > 0 && p.threads[t.thread.id] == t.thread {
			unexplained = append(unexplained, t.thread.id)
			if t.thread.lastRead.After(lastRead) {
				lastRead = t.thread.lastRead
			}
		}
	}
	p.mu.Unlock()

	isAlive := func(thread int) bool {
		_, ok := s.jobOf(thread)
		return ok || thread == 0
	}
	if !slices.ContainsFunc(unexplained, isAlive) {
		s.stop()
		s.charge(cutSearchCost)
		p.setProblem(noProblem, nil)
		return
	}
	isPaused := !areWaiting || time.Since(lastRead) > pauseAfter
	if isPaused != s.isPaused {
		s.isPaused = isPaused
		s.running.SetPaused(isPaused)
	}
}

// takeStarts returns the traces that wait for a search, once they have waited for others to join them.
func (p *Predictor) takeStarts() (traces []trace) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.searches
	anyWaits := false
	for _, t := range p.threads {
		anyWaits = anyWaits || t.start != nil
	}
	if !anyWaits {
		s.wantedSince = time.Time{}
		return nil
	}
	if s.wantedSince.IsZero() {
		s.wantedSince = time.Now()
	}
	if time.Since(s.wantedSince) < gatherTime {
		return nil
	}
	s.wantedSince = time.Time{}
	for _, t := range p.threads {
		switch {
		case t.start != nil:
			traces = append(traces, trace{thread: t, reads: t.start})
			t.start = nil
		case t.isDue() && t.samples >= fullTrace && !t.isLater:
			// The cheap guesses have not come to it yet.
			traces = append(traces, trace{thread: t, reads: slices.Clone(t.trace)})
			t.noteUnexplained(fullTrace)
			t.start = nil
		}
	}
	return traces
}

func (p *Predictor) startSearch() {
	s := &p.searches
	traces := p.takeStarts()
	if len(traces) == 0 || p.cfg.FitsCaches {
		return
	}
	s.traces = nil
	s.jobs = nil
	for _, t := range traces {
		job, isAlive := s.jobOf(t.thread.id)
		switch {
		case !isAlive && t.thread.id != 0:
		case s.spent[job] >= jobBudget:
			p.setProblem(noSeedFits, nil)
		default:
			s.traces = append(s.traces, t)
			s.jobs = append(s.jobs, job)
		}
	}
	slices.Sort(s.jobs)
	s.jobs = slices.Compact(s.jobs)
	if len(s.traces) == 0 {
		return
	}
	if err := p.launchSearch(); err != nil {
		s.charge(wholeSearchCost)
		p.setProblem(noSeedFits, err)
		return
	}
	p.setProblem(searching, nil)
}

func (p *Predictor) launchSearch() error {
	s := &p.searches
	s.candidates = nil
	for candidates, err := range p.cfg.Catalog.Candidates(p.ctx, readsOf(s.traces)) {
		if err != nil {
			return err
		}
		s.candidates = append(s.candidates, candidates...)
	}
	running, err := s.startSearch(p.problemOf(s.candidates))
	if err == nil {
		s.running = running
		s.isPaused = false
	}
	return err
}

// endSearch takes the result of a search that has ended.
func (p *Predictor) endSearch() {
	s := &p.searches
	match, found, err := s.running.Result()
	s.stop()
	if found {
		c := s.candidates[match.Trace]
		found, err = p.adopt(record{c.ID, c.Len, match.Guess}, s.traces[c.Thread].reads)
	}
	if !found {
		s.charge(wholeSearchCost)
		p.setProblem(noSeedFits, err)
		return
	}
	for _, job := range s.jobs {
		delete(s.spent, job)
	}
}
