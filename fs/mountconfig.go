package fs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/order/plan"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// Views lists the names that MountConfig.View accepts.
func Views() []string { return view.Names() }

// DefaultShuffleWindow is a MountConfig's ShuffleWindow unless that is set.
const DefaultShuffleWindow = 256 << 20

// EpochTails lists what MountConfig.EpochTail accepts.
func EpochTails() []string { return []string{string(plan.Pad), string(plan.Drop), string(plan.Exact)} }

// MountConfig says what to mount where. It is the whole description of a mount, credentials
// included, and can be stored and handed on as JSON.
type MountConfig struct {
	Config
	MountPoint string

	// View is the one view to show at the root. If it is empty, all are shown.
	View string

	// ScanOnDemand scans each shard when it is first entered, and none before the mount is ready. The mount
	// then has only samples/, by-shard/, shards/ without sidecars, and stats.json.
	ScanOnDemand bool

	// Keys and ExcludeKeys are paths of lists of samples. The mount has only those of the first,
	// and none of the second.
	Keys, ExcludeKeys string

	// DropUnlabelled leaves samples without a label out of classes/, where they would
	// otherwise stop a mount that has a Label.
	DropUnlabelled bool

	// ShuffleWindow is how much data one rank of an epoch plan shuffles at a time, or
	// 0 for DefaultShuffleWindow. EpochTail is one of EpochTails, or "" for the first.
	ShuffleWindow int64
	EpochTail     string

	// NoPredict keeps the mount from working out the order of loaders that follow no epoch plan.
	NoPredict bool

	// FileLists are paths of lists of the files that a loader's Dataset indexes, in its order.
	FileLists []string

	// AllowOther opens the mount to every user, as far as its permissions go. Those are
	// without the bits of Umask. UID and GID own all files; nil is this process's.
	AllowOther bool
	UID, GID   *uint32
	Umask      os.FileMode

	// NoExec keeps members from being run as programs.
	NoExec bool

	// KernelOptions are further options of mount(8) for the kernel to enforce: "nosymfollow",
	// and the labels of SELinux and Smack, such as "context=system_u:object_r:nfs_t:s0".
	// A label is given without quotes.
	KernelOptions []string

	// Source is what the mount table shows, by default the shards' directory. If it is
	// set, a mount of that source on the mount point gives ErrAlreadyMounted.
	Source string

	// LogFile says that standard error is going to be a log.
	LogFile bool

	// Supervisor is the process, if any, that holds the mount's Handover.
	Supervisor int

	// Preload fills the caches in the background, without waiting for a shuffle.
	Preload bool

	// BaselineKernel does without every optional feature of the kernel's FUSE.
	BaselineKernel bool
}

// ErrAlreadyMounted is the result of Start if MountConfig.Source is mounted there.
var ErrAlreadyMounted = errors.New("it is mounted already")

func (c MountConfig) withDefaults() MountConfig {
	c.ShuffleWindow = cmp.Or(c.ShuffleWindow, DefaultShuffleWindow)
	c.EpochTail = cmp.Or(c.EpochTail, EpochTails()[0])
	c.UID = cmp.Or(c.UID, new(uint32(os.Getuid())))
	c.GID = cmp.Or(c.GID, new(uint32(os.Getgid())))
	return c
}

func (c MountConfig) classNeed() dataset.ClassNeed {
	switch c.View {
	case "":
		return dataset.ClassesIfAny
	case view.Classes:
		return dataset.ClassesRequired
	case view.Splits:
		return dataset.SplitsRequired
	}
	return dataset.ClassesUnused
}

// readScope comes before the scan, which may take hours, so that a mistyped name fails at once.
func (c MountConfig) readScope() (scope dataset.Scope, err error) {
	scope.ForExtraction = c.View == view.Extracted
	scope.Include, err = dataset.ReadKeyList(c.Keys)
	if err == nil {
		scope.Exclude, err = dataset.ReadKeyList(c.ExcludeKeys)
	}
	return scope, err
}

// fingerprint is a hash of the samples, their labels, and every setting that plans depend on.
// A setting at its default adds nothing, so that a new setting changes no existing fingerprint.
func (c MountConfig) fingerprint(x *index.Index, classes bool) string {
	digest := x.Total().Digest
	addIf := func(differs bool, setting ...any) {
		if differs {
			digest = xxh3.HashStringSeed(fmt.Sprintln(setting...), digest)
		}
	}
	addIf(c.ShuffleWindow != DefaultShuffleWindow, "window", c.ShuffleWindow)
	addIf(c.EpochTail != string(plan.Pad), "tail", c.EpochTail)
	addIf(c.LastDot, "last dot")
	addIf(len(c.Main) > 0 && !slices.Equal(c.Main, index.DefaultMain()), "main", c.Main)
	addIf(classes, "labels", x.LabelDigest())
	return fmt.Sprintf("%016x", digest)
}

// check returns the canonical path of the mount point, or what is wrong with the settings of the mount.
func (c MountConfig) check() (point string, err error) {
	if !slices.Contains(EpochTails(), c.EpochTail) {
		return "", fmt.Errorf("unknown epoch tail %q", c.EpochTail)
	}
	if c.View == view.Shards && (c.Keys != "" || c.ExcludeKeys != "") {
		return "", errors.New("[MountConfig.View] shards shows whole shards, so it cannot show a subset; choose another view")
	}
	err = mountpoint.CheckExtraOptions(c.KernelOptions)
	if err != nil {
		return "", err
	}
	if c.AllowOther {
		if err := mountpoint.CheckAllowOther(); err != nil {
			return "", err
		}
	} else if int(*c.UID) != os.Getuid() {
		c.Log.Warn("without [MountConfig.AllowOther], the user that [MountConfig.UID] names cannot enter the mount")
	}
	point, err = mountpoint.Check(c.MountPoint)
	if c.isAlreadyMounted(err) {
		return "", ErrAlreadyMounted
	}
	return point, err
}

// isAlreadyMounted reports whether an error says that c.Source is on the mount point.
func (c MountConfig) isAlreadyMounted(err error) bool {
	existing, ok := errors.AsType[*mountpoint.MountedError](err)
	return ok && existing.Source == c.Source
}

// checkNothingHidden refuses a mount that would cover files that the daemon
// opens later: it would then be waiting for itself.
func checkNothingHidden(point string, set *shardset.Set, cacheDir string) error {
	covers := func(path string) bool { return strings.HasPrefix(path+"/", point+"/") }
	hides := func(path string) bool {
		actual, _ := filepath.EvalSymlinks(path) // what is missing is reported later
		return covers(path) || covers(actual)
	}
	checked := map[string]bool{}
	for _, s := range set.Shards {
		if !s.Location.IsLocal() {
			continue
		}
		path := s.Location.Path()
		dir := filepath.Dir(path)
		_, notLink := os.Readlink(path)
		if !checked[dir] && hides(dir) || notLink == nil && hides(path) {
			return fmt.Errorf("mount point %s would hide shard %s; choose an empty directory", point, s.Location)
		}
		checked[dir] = true
	}
	if cacheDir != "" && hides(cacheDir) {
		return fmt.Errorf("mount point %s would hide the cache directory %s; choose an empty directory", point, cacheDir)
	}
	return nil
}

func (c MountConfig) warnIfNotEmpty(point string) {
	entries, _ := os.ReadDir(point) // they serve only this warning
	if len(entries) > 0 {
		c.Log.Warn(fmt.Sprintf("mount point %s is not empty; what is in it is hidden until it is unmounted", c.MountPoint))
	}
}
