package predict

import (
	"maps"
	"slices"
	"time"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/guess"
	"shardfs/index"
)

// maxPredictions bounds the orders that are kept. Each takes 8 bytes of scratch for each file.
const maxPredictions = 16

// A record is all that it takes to make a prediction again. A restarted server gets the records.
type record struct {
	List  filelist.ID
	Len   uint32
	Guess guess.Guess
}

// A prediction is one epoch of one job. Only the predictor's goroutine changes its record and its order.
type prediction struct {
	record
	slot  keep.Slot
	order *dealtOrder // nil after a restart, until a reader turns out to follow it

	// The predictor's lock guards the rest.
	firstRead, lastRead time.Time
	ranks               map[int64]bool
	logged              bool

	// batching is set once a worker has shown how the batches are spread.
	batching       batching
	isDealingKnown bool // dealByBatches has looked at it
}

// recall takes the records of an earlier server.
func (p *Predictor) recall() {
	records := keep.Take[record](p.cfg.Kept, keep.Prediction)
	for _, slot := range slices.Sorted(maps.Keys(records)) {
		p.predictions = append(p.predictions, &prediction{record: records[slot], slot: slot})
	}
}

// notePredicted records a read with the prediction that it follows, if any. It reports whether
// the predictor's goroutine has something to do. The lock must be held.
func (p *Predictor) notePredicted(t *thread, read order.Read, now time.Time) (hasNews bool) {
	if o := t.batches.order; read.Order == nil && o != nil {
		// The first reads of a batch are not yet known to follow the order.
		if pr := p.predictionOf(o); pr != nil {
			return pr.noteBatches(t, read.Member)
		}
	}
	if read.Order == nil {
		return false
	}
	pr := p.predictionOf(read.Order)
	p.isPredicted = pr != nil
	if pr == nil {
		return false
	}
	if pr.firstRead.IsZero() {
		pr.firstRead = now
	}
	pr.lastRead = now
	pr.ranks[read.Position/pr.order.perRank] = true
	return pr.noteBatches(t, read.Member)
}

func (p *Predictor) predictionOf(o order.Order) *prediction {
	for _, pr := range p.predictions {
		if pr.order != nil && order.Order(pr.order) == o {
			return pr
		}
	}
	return nil
}

// noteBatches reports whether a read is the first to show the prediction's batching.
func (pr *prediction) noteBatches(t *thread, member index.Node) bool {
	sample, ok := pr.order.dataset.Number(member)
	if !ok || pr.order.World > 1 || pr.batching != (batching{}) {
		return false
	}
	position, _ := pr.order.Position(sample)
	b, ok := t.batches.note(pr.order, position)
	if ok {
		pr.batching = b
	}
	return ok
}

// dealByBatches finds the predictions of which other machines read most batches, as under Accelerate.
// It then follows each worker along its own batches, so that the others are not fetched.
func (p *Predictor) dealByBatches() {
	for _, pr := range p.predictions {
		p.mu.Lock()
		b := pr.batching
		workers := int64(0)
		for _, t := range p.threads {
			if pr.order != nil && t.batches.order == order.Order(pr.order) {
				workers++
			}
		}
		// Later on, workers that have ended would look like those of another machine.
		isNew := b.size > 0 && !pr.isDealingKnown
		pr.isDealingKnown = b.size > 0
		p.mu.Unlock()
		if !isNew || pr.order.World > 1 || 2*workers*b.size > b.period {
			continue
		}
		whole := pr.order
		dealt := newDealtOrder(whole.dataset, whole.permutation, dealing{World: b.period / b.size, Run: b.size})
		p.mu.Lock()
		pr.order = dealt
		p.mu.Unlock()
		p.cfg.Tracker.Watch(dealt)
		p.cfg.Tracker.Forget(whole)
	}
}

// adopt has the tracker follow a guess, and reports whether that explains some reads.
func (p *Predictor) adopt(r record, reads []index.Node) (bool, error) {
	d, err := p.datasetFor(r, reads)
	if err != nil {
		return false, err
	}
	defer p.releaseIfUnused(d)
	perm, err := newPermutation(r.Guess.Shuffle, d.Len(), p.cfg.ScratchDir)
	if err != nil {
		return false, err
	}
	world, ok := guess.Stride(perm.positions(d.Indexes(reads)), r.Len)
	if !ok {
		perm.free()
		return false, nil
	}

	pr := &prediction{record: r, order: newDealtOrder(d, perm, dealing{World: world, Run: 1}), ranks: map[int64]bool{}}
	pr.slot = p.cfg.Kept.Put(0, keep.Prediction, r)
	p.mu.Lock()
	p.predictions = append(p.predictions, pr)
	p.problem = problem{}
	p.mu.Unlock()
	p.cfg.Tracker.Watch(pr.order)
	p.dropOld(pr)
	return true, nil
}

// datasetFor returns the dataset of an earlier prediction if that is the same.
func (p *Predictor) datasetFor(r record, reads []index.Node) (*dataset, error) {
	for _, pr := range p.predictions {
		if pr.order == nil || pr.List != r.List {
			continue
		}
		d := pr.order.dataset
		if slices.Equal(d.alsoRead, endingsAlsoRead(p.cfg.Index, d.List, reads)) {
			return d, nil
		}
	}
	list, err := p.cfg.Catalog.Build(p.ctx, r.List, r.Len)
	if err != nil {
		return nil, err
	}
	return &dataset{List: list, index: p.cfg.Index, alsoRead: endingsAlsoRead(p.cfg.Index, list, reads)}, nil
}

// dropOld makes room for a new prediction. It keeps one earlier epoch of the same list, which
// may be another job's that has only paused.
func (p *Predictor) dropOld(newest *prediction) {
	var old []*prediction
	idleEpochs := 0
	p.mu.Lock()
	for age, pr := range slices.Backward(p.predictions) {
		isIdleEpoch := pr != newest && pr.List == newest.List && time.Since(pr.lastRead) > activeTime
		if isIdleEpoch {
			idleEpochs++
		}
		isRecalled := pr.order == nil && pr.record == newest.record
		if isRecalled || isIdleEpoch && idleEpochs > 1 || age < len(p.predictions)-maxPredictions {
			old = append(old, pr)
		}
	}
	p.mu.Unlock()
	for _, pr := range old {
		p.cfg.Kept.Drop(pr.slot)
		p.release(pr)
	}
}

// release frees a prediction. Its record stays for the next server.
func (p *Predictor) release(pr *prediction) {
	p.mu.Lock()
	p.predictions = slices.DeleteFunc(p.predictions, func(other *prediction) bool { return other == pr })
	p.mu.Unlock()
	if pr.order != nil {
		p.cfg.Tracker.Forget(pr.order)
		pr.order.permutation.free()
		p.releaseIfUnused(pr.order.dataset)
	}
}

func (p *Predictor) releaseIfUnused(d *dataset) {
	if !slices.ContainsFunc(p.predictions, func(pr *prediction) bool { return pr.order != nil && pr.order.dataset == d }) {
		d.Release()
	}
}
