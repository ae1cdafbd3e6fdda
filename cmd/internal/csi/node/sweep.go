package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Sweep removes what no call of kubelet will: the claims of pods that are gone, mounts without
// a claim, and caches that no mount has used for keepCache.
func (n *Node) Sweep(ctx context.Context, keepCache time.Duration) {
	for _, c := range n.ledger.all() {
		if err := n.releaseIfAbandoned(ctx, c.Target); err != nil {
			n.log.Warn(fmt.Sprintf("cannot release %s, whose pod is gone: %v", c.Target, err))
		}
	}
	for _, mount := range names(n.dirs.Mounts()) {
		n.ifUnclaimed(ctx, mount, func() error { return n.unmount(ctx, mount) })
	}
	for _, mount := range names(n.dirs.Caches()) {
		n.ifUnclaimed(ctx, mount, func() error { return n.expireCache(mount, keepCache) })
	}
}

// releaseIfAbandoned goes by a target's parent, which kubelet makes before it publishes and removes with the pod.
func (n *Node) releaseIfAbandoned(ctx context.Context, target string) error {
	parent := filepath.Dir(target)
	if !isGone(parent) { // a call that waits for a scan may hold the lock
		return nil
	}
	unlock, err := n.targets.Lock(ctx, target)
	if err != nil {
		return err
	}
	defer unlock()
	if !isGone(parent) {
		return nil
	}
	return n.release(ctx, target)
}

func (n *Node) expireCache(mount string, keep time.Duration) error {
	cache := filepath.Join(n.dirs.Caches(), mount)
	info, err := os.Stat(cache)
	if err != nil {
		return err
	}
	if time.Since(info.ModTime()) < keep || !isGone(filepath.Join(n.dirs.Mounts(), mount)) {
		return nil
	}
	return os.RemoveAll(cache)
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func names(dir string) []string {
	entries, _ := os.ReadDir(dir) // it is made with the first mount
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}
