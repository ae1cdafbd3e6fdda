package kernelcache

import (
	"context"
	"time"

	"shardfs/index"
)

// Push sends the start of a member that is about to be read, unless the kernel has it. It
// reports whether it did. It does not wait out a fault of the storage, since the reader
// could not be killed meanwhile. The read that follows meets the fault, and reports it.
func (p *Policies) Push(ctx context.Context, member index.Node, from Reader, to Sender) bool {
	if !p.pushed.begin(member) {
		return false
	}
	defer p.pushed.end(member)
	size, err := from.TryRead(ctx, member, to.Buffer(), 0)
	if err != nil {
		return false
	}
	to.Send(member, size)
	return true
}

const (
	// retryPause comes before another try at a member that cannot be pushed yet.
	retryPause = 20 * time.Millisecond

	// inodePatience is how long a pusher waits, in all, for the kernel to learn of members.
	// Those that it does not know by then are in directories that nobody reads.
	inodePatience = 5 * time.Second

	// A member smaller than minPushed would waste most of its page.
	minPushed = pageSize
)

// A pusher follows a fill through the shards, and pushes each member as it arrives.
type pusher struct {
	*Policies
	from     Reader
	to       Sender
	patience time.Duration // what is left of inodePatience
}

// PushDuringFills goes through the members once, or until ctx ends. It works only while a
// shuffle's shards are being fetched. Its readers are then waiting and the cores are idle,
// whereas afterwards every file is wanted at once.
func (p *Policies) PushDuringFills(ctx context.Context, from Reader, to Sender) {
	pusher := pusher{Policies: p, from: from, to: to, patience: inodePatience}
	for member := range p.cfg.Tree.Members() {
		for pusher.awaitFill(ctx) && !pusher.try(member) {
			select {
			case <-time.After(retryPause):
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// awaitFill returns true when a fill is running, or false when ctx has ended.
func (p *pusher) awaitFill(ctx context.Context) bool {
	for !p.cfg.Pattern.Filling() && ctx.Err() == nil {
		select {
		case <-p.filling:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// try reports whether it is done with a member. If not, that is worth another try.
func (p *pusher) try(member index.Node) (done bool) {
	attr, err := p.cfg.Tree.Stat(member)
	if err != nil || !attr.Mode.IsRegular() || attr.Size < minPushed {
		return true
	}
	if !p.to.Knows(member) {
		p.patience -= retryPause
		return p.patience < 0
	}
	size, err := p.from.ReadCached(member, p.to.Buffer(), 0)
	if err != nil {
		return false // the fill has not reached it
	}
	if p.pushed.begin(member) {
		defer p.pushed.end(member)
		p.to.Send(member, size)
	}
	return true
}
