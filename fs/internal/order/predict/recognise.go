package predict

import (
	"slices"
	"time"

	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/guess"
	"shardfs/index"
)

// maxTraces bounds the threads whose reads are guessed at together. Any one of a job's is enough.
const maxTraces = 128

// A trace is a copy of a thread's.
type trace struct {
	thread  *thread
	reads   []index.Node
	samples int
}

// recognise tries the cheap guesses on the threads that are due.
func (p *Predictor) recognise() {
	traces := slices.DeleteFunc(p.dueTraces(), p.followsKnownOrder)
	if len(traces) == 0 {
		return
	}
	began := time.Now()
	found, err := p.guessOnKnownLists(traces)
	if !found && err == nil {
		// The tracker needs a few reads more to tell that a thread follows a plan.
		mayFollowPlan := p.cfg.PlansInUse() && !slices.ContainsFunc(traces, func(t trace) bool { return t.samples >= fullTrace })
		if mayFollowPlan || began.Before(p.restEnds) {
			return
		}
		found, err = p.guessOnAllLists(traces)
	}
	if found {
		return // the next step sees which threads it explains
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range traces {
		if !t.thread.isDue() {
			continue // it has turned out to follow an order
		}
		t.thread.noteUnexplained(t.samples)
		if t.samples >= fullTrace {
			// Readers that nothing explains must not keep a core busy.
			p.restEnds = time.Now().Add(4 * time.Since(began))
			p.noteProblem(notAmongCheapGuesses, err)
		}
	}
}

func (p *Predictor) dueTraces() (traces []trace) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.threads {
		if t.isDue() && len(traces) < maxTraces {
			traces = append(traces, trace{t, slices.Clone(t.trace), min(t.samples, fullTrace)})
		}
	}
	return traces
}

// followsKnownOrder is for a thread that the tracker has not yet found, or cannot keep track of
// because the kernel has most of its files.
func (p *Predictor) followsKnownOrder(t trace) bool {
	for _, pr := range p.predictions {
		o := pr.order
		if o == nil {
			continue
		}
		stride, ok := guess.Stride(o.permutation.positions(o.dataset.Indexes(t.reads)), pr.Len)
		// Where the kernel had some files, a stride may seem a multiple of what it is.
		if ok && (o.Run > 1 || stride%o.World == 0) {
			p.mu.Lock()
			defer p.mu.Unlock()
			t.thread.noteExplained()
			return true
		}
	}
	return false
}

// guessOnKnownLists finds a job's next epoch without a walk through the dataset.
func (p *Predictor) guessOnKnownLists(traces []trace) (found bool, err error) {
	tried := map[filelist.ID]bool{}
	for _, pr := range slices.Backward(p.predictions) {
		if pr.order == nil || tried[pr.List] {
			continue
		}
		tried[pr.List] = true
		var candidates []filelist.Candidate
		for i, t := range traces {
			reads := pr.order.dataset.Indexes(t.reads)
			if len(reads) >= t.samples/2 {
				candidates = append(candidates, filelist.Candidate{ID: pr.List, Len: pr.Len, Thread: i, Reads: reads})
			}
		}
		if found, err := p.try(guess.Likely, candidates, traces); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (p *Predictor) guessOnAllLists(traces []trace) (found bool, err error) {
	var all []filelist.Candidate
	for candidates, err := range p.cfg.Catalog.Candidates(p.ctx, readsOf(traces)) {
		if err != nil {
			return false, err
		}
		if found, err := p.try(guess.Likely, candidates, traces); found || err != nil {
			return found, err
		}
		all = append(all, candidates...)
	}
	return p.try(guess.Quick, all, traces)
}

func readsOf(traces []trace) (reads [][]index.Node) {
	for _, t := range traces {
		reads = append(reads, t.reads)
	}
	return reads
}

// try adopts what a function of package guess finds.
func (p *Predictor) try(find func(guess.Problem) (guess.Match, bool), candidates []filelist.Candidate, traces []trace) (bool, error) {
	match, ok := find(p.problemOf(candidates))
	if !ok {
		return false, nil
	}
	c := candidates[match.Trace]
	return p.adopt(record{c.ID, c.Len, match.Guess}, traces[c.Thread].reads)
}

func (p *Predictor) problemOf(candidates []filelist.Candidate) guess.Problem {
	problem := guess.Problem{CachedShare: p.cfg.CachedShare(), ScratchDir: p.cfg.ScratchDir}
	isCandidate := map[filelist.ID]bool{}
	for _, c := range candidates {
		problem.Traces = append(problem.Traces, guess.Trace{Len: c.Len, Reads: c.Reads})
		isCandidate[c.ID] = true
	}
	for _, pr := range slices.Backward(p.predictions) {
		if isCandidate[pr.List] {
			problem.Earlier = append(problem.Earlier, pr.Guess)
		}
	}
	return problem
}
