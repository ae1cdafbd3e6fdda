// Package node keeps track of which pods use which mounts. A target is the path at which kubelet
// wants a volume. It gets a bind mount of the mount that all equal volumes share.
//
// A claim is stored before its mount is started, and removed after its target is unbound. So wherever
// the process is killed, a mount that is in use has a claim, and Sweep can remove the others.
package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"golang.org/x/sys/unix"

	"shardfs/cmd/internal/csi/keylock"
	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/csi/volume"
)

// ErrTargetTaken reports that another volume is published at a target.
var ErrTargetTaken = errors.New("another volume, or this one with other attributes, is published at the target path")

// A Node publishes volumes. It is safe for concurrent use, but only one may use a state directory.
type Node struct {
	dirs    mounter.Dirs
	mounter mounter.Mounter
	log     *slog.Logger
	ledger  *ledger

	targets keylock.Set // held through a whole call
	mounts  keylock.Set // keeps a claim from being added while its mount is removed; taken second
}

// Open finds the volumes that are published already.
func Open(dirs mounter.Dirs, m mounter.Mounter, log *slog.Logger) (*Node, error) {
	ledger, err := openLedger(string(dirs))
	if err != nil {
		return nil, err
	}
	return &Node{dirs: dirs, mounter: m, log: log, ledger: ledger}, nil
}

// Publish makes a volume appear at a target. If ctx ends first, its mount goes on starting, until Unpublish.
func (n *Node) Publish(ctx context.Context, target string, r volume.Request, spec volume.Spec) error {
	unlock, err := n.targets.Lock(ctx, target)
	if err != nil {
		return err
	}
	defer unlock()
	wanted := claim{Target: target, Volume: n.ledger.digest([]any{r.ID, r.OwnAttributes()}), Mount: n.ledger.digest(spec)}
	isDone, err := n.checkTarget(ctx, wanted)
	if isDone || err != nil {
		return err
	}
	if err := n.claim(ctx, wanted); err != nil {
		return err
	}
	err = n.mounter.Mount(ctx, wanted.Mount, spec)
	if err == nil {
		err = bind(ctx, n.dirs.Point(wanted.Mount), target)
	}
	switch {
	case err == nil:
		n.log.Info(fmt.Sprintf("published mount %s at %s", wanted.Mount, target))
	case ctx.Err() == nil && !errors.Is(err, mounter.ErrUnreachable):
		// Kubelet takes such a failure for final, and will not unpublish.
		err = errors.Join(err, n.release(ctx, target))
	}
	return err
}

// checkTarget reports whether a volume is published already. Otherwise it clears the way for it.
func (n *Node) checkTarget(ctx context.Context, wanted claim) (isDone bool, err error) {
	old, isClaimed := n.ledger.find(wanted.Target)
	if !isClaimed {
		return false, nil
	}
	isServing, err := mounter.IsServing(ctx, wanted.Target)
	switch {
	case err != nil:
		return false, err
	case isServing && old.Volume != wanted.Volume:
		return false, ErrTargetTaken
	case isServing: // perhaps with a secret that has been changed since
		return true, nil
	case old.Mount != wanted.Mount:
		return false, n.release(ctx, wanted.Target)
	}
	return false, nil
}

func (n *Node) claim(ctx context.Context, c claim) error {
	unlock, err := n.mounts.Lock(ctx, c.Mount)
	if err != nil {
		return err
	}
	defer unlock()
	return n.ledger.add(c)
}

// bind needs no remount, since a bind mount is read-only, nosuid and nodev as its source is.
func bind(ctx context.Context, point, target string) error {
	if err := mounter.Detach(target); err != nil { // a dead mount may be there
		return err
	}
	if err := os.Mkdir(target, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := unix.Mount(point, target, "", unix.MS_BIND, ""); err != nil {
		return &os.PathError{Op: "bind", Path: target, Err: err}
	}
	// If the mount has just ended, the pod would get the empty directory below it.
	isServing, err := mounter.IsServing(ctx, target)
	if err == nil && !isServing {
		return errors.New("the mount ended before the pod could get it")
	}
	return err
}

// Unpublish removes a target, and its mount if no other target uses that.
func (n *Node) Unpublish(ctx context.Context, target string) error {
	unlock, err := n.targets.Lock(ctx, target)
	if err != nil {
		return err
	}
	defer unlock()
	return n.release(ctx, target)
}

func (n *Node) release(ctx context.Context, target string) error {
	if err := mounter.Detach(target); err != nil {
		return err
	}
	if err := unix.Rmdir(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &os.PathError{Op: "remove", Path: target, Err: err}
	}
	c, isClaimed := n.ledger.find(target)
	if !isClaimed {
		return nil
	}
	if err := n.ledger.remove(target); err != nil {
		return err
	}
	// The pod need not wait for a mounter that is down. Sweep tries again.
	n.ifUnclaimed(ctx, c.Mount, func() error { return n.unmount(ctx, c.Mount) })
	return nil
}

// ifUnclaimed removes some part of a mount that no target uses, and logs a failure.
func (n *Node) ifUnclaimed(ctx context.Context, mount string, remove func() error) {
	unlock, err := n.mounts.Lock(ctx, mount)
	if err != nil {
		return
	}
	defer unlock()
	if n.ledger.isClaimed(mount) {
		return
	}
	if err := remove(); err != nil {
		n.log.Warn(fmt.Sprintf("cannot remove mount %s yet: %v", mount, err))
	}
}

func (n *Node) unmount(ctx context.Context, mount string) error {
	err := n.mounter.Unmount(ctx, mount)
	if err == nil {
		n.log.Info("removed mount " + mount)
	}
	return err
}

// Usage returns the number of targets that use or await each mount.
func (n *Node) Usage() map[string]int {
	usage := map[string]int{}
	for _, c := range n.ledger.all() {
		usage[c.Mount]++
	}
	return usage
}
