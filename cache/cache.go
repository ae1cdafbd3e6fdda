// Package cache delivers the bytes of shards, fast. It owns the access to storage, the
// prefetching, and every byte of shard data in the daemon's memory and in the cache directory.
// It knows nothing of what is in a shard.
//
// A user takes three steps:
//
//  1. [NewStorage] says how to reach the storage.
//  2. [OpenFiles] fixes the version of each file. The [Files] can then be scanned, with the
//     help of [Decoders], to find out what they hold.
//  3. [NewReader] is told where the shards lie in the files. The [Reader] serves reads of
//     them, and fetches ahead of those.
package cache

import (
	"os"
	"sync"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/source"
	"shardfs/cache/internal/sysmem"
)

// ReadPath chooses how shards are read.
type ReadPath string

// The read paths.
const (
	Auto   ReadPath = "auto"   // Direct, unless a shard is compressed, at a URL or on a network filesystem
	Direct ReadPath = "direct" // through the kernel's page cache, with no copy in the daemon
	Blocks ReadPath = "blocks" // through blocks held in the daemon and on disk

	// Kernel has a mount lay an EROFS image over its data views. In this package it is the same as Auto.
	Kernel ReadPath = "kernel"
)

// MinMemory is the least that Config.Memory may be.
const MinMemory = 4 * extent.BlockSize

// DefaultMemory is 1 GiB, or a quarter of the cgroup's limit if that is less.
func DefaultMemory() int64 { return max(min(1<<30, memoryLimit()/4), MinMemory) }

var memoryLimit = sync.OnceValue(func() int64 { return sysmem.Limit(os.DirFS("/")) })

// AvailableMemory estimates how many bytes the kernel could use for its caches.
func AvailableMemory() int64 { return sysmem.Available(os.DirFS("/")) }

// AutoSize as Config.DiskSize takes half of the room that the disk tier could
// have, and stores only shards that are compressed or read across a network.
const AutoSize = -1

// Config holds the settings of some Files, and of their Reader.
type Config struct {
	Path   ReadPath // Auto if empty
	Memory int64    // bound on the shard data held, in flight included; DefaultMemory if 0

	// DiskSize bounds the shard data in the cache directory Dir, of all mounts
	// together. If either is zero, none is stored.
	Dir      string
	DiskSize int64

	// Label is what ListStored calls these shards.
	Label string

	// Parts lists the parts of each file that is stored as several, by the file's number.
	// The location of such a file only names it.
	Parts map[int][]Location

	// Missing, if set, is told of each file that is not there, which is then no error.
	Missing func(i int, err error)

	// Unreadable, if set, is the same for files that cannot be opened for another cause.
	Unreadable func(i int, err error)

	// Pins, if set, are the versions to take the files at, from Files.Pins of another process.
	Pins []Pin

	// Group, if set, holds the file's blocks, under a Place from 0 to below 1<<22. Files that take
	// a place after one another must be of the same version, and find each other's blocks.
	Group *Group
	Place int
}

// A Pin is the version of one file.
type Pin = source.Pin

// A Span is the bytes of a shard from Start up to End.
type Span struct{ Start, End int64 }

// in returns the span as a part of whole, from whose start it counts.
func (s Span) in(whole extent.Extent) extent.Extent {
	return extent.Extent{Source: whole.Source, Off: whole.Off + s.Start, Size: s.End - s.Start}
}
