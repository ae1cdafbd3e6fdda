package status

import (
	"encoding/json"
	"errors"
	"os"
	"sync"
	"syscall"

	"shardfs/fs/internal/frontend/fuse"
	"shardfs/fs/internal/mountpoint"
)

// An Answer is a mount, and what its daemon has said, decoded as an A.
type Answer[A any] struct {
	mountpoint.Listed
	Activity *A
	WhyNot   string // there is no Activity
}

// Query asks the mount at a path, or if that is empty every mount that can be seen.
func Query[A any](point string) ([]Answer[A], error) {
	mounts, err := mountpoint.List()
	if err == nil && point != "" {
		point, err = mountpoint.Find(point)
	}
	if err != nil {
		return nil, err
	}
	var all []Answer[A]
	for _, m := range mounts {
		if point == "" || m.Point == point {
			all = append(all, Answer[A]{Listed: m})
		}
	}
	var asking sync.WaitGroup
	for i := range all {
		a := &all[i]
		asking.Go(func() { a.Activity, a.WhyNot = parseAnswer[A](ask(a.Point)) })
	}
	asking.Wait()
	return all, nil
}

func ask(point string) (text []byte, err error) {
	err = mountpoint.Reach(point, func(root string) error {
		text, err = fuse.Status(root, mountpoint.AnswerTimeout)
		return err
	})
	return text, err
}

// parseAnswer returns a daemon's activity, or else why there is none.
func parseAnswer[A any](text []byte, err error) (activity *A, whyNot string) {
	if err == nil {
		err = json.Unmarshal(text, &activity)
	}
	switch {
	case err == nil:
		return activity, ""
	case mountpoint.IsCut(err):
		return nil, "its daemon is dead; mount it again, or unmount it"
	case errors.Is(err, os.ErrPermission):
		return nil, "it is not open to this user"
	case errors.Is(err, syscall.ENOTTY):
		return nil, "its daemon is of a release without status; read its stats.json"
	}
	return nil, err.Error()
}
