package predict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"shardfs/fs/internal/order/guess"
	"shardfs/fs/internal/order/shuffle"
)

const (
	// activeTime is how long after its last read an order is still said to be followed.
	activeTime = 10 * time.Second

	// settleTime is how long an order is followed before it is logged, so that all its ranks have shown up.
	settleTime = time.Second
)

// A problem is why some readers' order is not followed.
type problem struct {
	kind   problemKind
	cause  error // if something has failed
	logged bool
}

type problemKind uint8

const (
	noProblem problemKind = iota
	notAmongCheapGuesses
	searching
	noSeedFits
)

// noteProblem keeps what a search has said. The lock must be held.
func (p *Predictor) noteProblem(kind problemKind, cause error) {
	if p.problem.kind < kind || cause != nil {
		p.problem = problem{kind: kind, cause: cause}
	}
}

func (p *Predictor) setProblem(kind problemKind, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.problem.kind != kind {
		p.problem = problem{kind: kind, cause: cause}
	}
}

// Describe says in a sentence or two what is being followed, and what is not and why. It also
// reports whether the latest read that followed any order followed a predicted one.
func (p *Predictor) Describe() (text string, isPredicted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var parts []string
	for _, pr := range p.predictions {
		if time.Since(pr.lastRead) < activeTime {
			parts = append(parts, pr.describe())
		}
	}
	for _, t := range p.threads {
		if t.retryAfter > 0 && time.Since(t.lastRead) < activeTime && p.problem.kind != noProblem {
			parts = append(parts, p.describeProblem())
			break
		}
	}
	return strings.Join(parts, "; "), p.isPredicted
}

// logNews logs each prediction and each problem once.
func (p *Predictor) logNews() {
	var news, warnings []string
	p.mu.Lock()
	for _, pr := range p.predictions {
		if !pr.logged && !pr.firstRead.IsZero() && time.Since(pr.firstRead) >= settleTime {
			pr.logged = true
			news = append(news, pr.describe())
		}
	}
	if !p.problem.logged {
		p.problem.logged = true
		switch {
		case p.problem.kind == noSeedFits || p.problem.cause != nil:
			warnings = append(warnings, p.describeProblem())
		case p.problem.kind == searching:
			news = append(news, p.describeProblem())
		}
	}
	p.mu.Unlock()
	for _, text := range news {
		p.cfg.Log.Info(text)
	}
	for _, text := range warnings {
		p.cfg.Log.Warn(text)
	}
}

func (p *Predictor) describeProblem() string {
	const unknown = "cannot work out a loader's order"
	switch {
	case p.problem.cause != nil:
		return fmt.Sprintf("%s: %v", unknown, p.problem.cause)
	case p.threads[0] != nil && p.problem.kind != searching:
		return unknown + ", since its workers are in a PID namespace that the daemon cannot see; " +
			"mount in their namespace or the host's, or use an epoch plan"
	case p.problem.kind == searching:
		return "searching on idle cores for the seed of a loader's order"
	case p.problem.kind == noSeedFits:
		return unknown + ", so each of its samples that is not cached waits for a request; " +
			"if its Dataset indexes a manifest, give that as [MountConfig.FileLists], " +
			"and otherwise use an epoch plan (see epochs/README) or raise [Config.DiskSize]"
	case p.cfg.FitsCaches:
		return "a loader's order is none of the common ones; the dataset fits the caches, so it is fetched whole"
	}
	return "a loader's order is none of the common ones"
}

func (pr *prediction) describe() string {
	o := pr.order
	text := "following " + describeShuffle(pr.Guess, o.dealing)
	switch {
	case o.Run > 1:
		text += fmt.Sprintf(", this machine's batches of %d", o.Run)
	case isDistributed(pr.Guess, o.dealing):
		text += fmt.Sprintf(", %s of %d", describeRanks(slices.Sorted(maps.Keys(pr.ranks))), o.World)
	}
	return fmt.Sprintf("%s, over %s (%d)", text, o.dataset, pr.Len)
}

// isDistributed reports whether a DistributedSampler may be what deals out single items. Workers with
// batches of 1 do that too, but often of a shuffle that such a sampler does not make.
func isDistributed(g guess.Guess, how dealing) bool {
	return how.World > 1 && how.Run == 1 && !g.Origin.Known && g.Skip == 0
}

func describeShuffle(g guess.Guess, how dealing) string {
	switch {
	case g.Algorithm == shuffle.None && isDistributed(g, how):
		return "DistributedSampler in list order"
	case g.Algorithm == shuffle.None:
		return "a loader in list order"
	case g.Algorithm == shuffle.Python:
		return fmt.Sprintf("Python's random.shuffle, seed %d", g.Seed)
	case g.Algorithm != shuffle.Torch:
		return fmt.Sprintf("NumPy's shuffle, seed %d", g.Seed)
	case isDistributed(g, how):
		return fmt.Sprintf("DistributedSampler, seed %d", g.Seed)
	case g.Origin.Known:
		return fmt.Sprintf("shuffle=True after torch.manual_seed(%d)", g.Origin.Seed)
	case g.Skip > 0 || guess.IsChosen(g.Seed):
		return fmt.Sprintf("PyTorch's shuffle, seed %d", g.Seed)
	}
	return fmt.Sprintf("shuffle=True, which drew the seed %d", g.Seed)
}

// describeRanks turns sorted ranks into words such as "ranks 0 to 3, 8".
func describeRanks(ranks []int64) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var runs []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+int64(n) {
			n++
		}
		run := fmt.Sprint(ranks[0])
		if n > 1 {
			run += fmt.Sprint(" to ", ranks[n-1])
		}
		runs = append(runs, run)
		ranks = ranks[n:]
	}
	return "ranks " + strings.Join(runs, ", ")
}
