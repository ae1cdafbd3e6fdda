package ondemand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"shardfs/cache"
	"shardfs/index"
)

// This file has the methods of index.Index and cache.Reader that a mount uses. It translates
// between the nodes of the mount and those of each shard's own index, in which it is shard 0.

// inShardOf calls use with the index of a node's shard, and the node as that index knows it.
func (d *Dataset) inShardOf(n index.Node, use func(x *index.Index, own index.Node) error) error {
	h, err := d.acquire(n.Shard(), false)
	if err != nil {
		return err
	}
	defer h.release()
	return use(h.contents.index, n.InShard(0))
}

// PendingFor returns the wait for a node's shard, which is over at once if that is open or has failed.
func (d *Dataset) PendingFor(n index.Node) *Pending {
	var err error
	if n.IsShardFile() {
		_, err = d.sizeOf(n.Shard())
	} else {
		err = d.inShardOf(n, func(*index.Index, index.Node) error { return nil })
	}
	if pending, ok := errors.AsType[*Pending](err); ok {
		return pending
	}
	over := make(chan struct{})
	close(over)
	return &Pending{over}
}

func inShard(n index.Node, i int) index.Node {
	if n == 0 {
		return 0
	}
	return n.InShard(i)
}

// Stat describes a node. It scans no shard for its root or its file.
func (d *Dataset) Stat(n index.Node) (a index.Attr, err error) {
	i := n.Shard()
	switch n {
	case index.ShardRoot(i), index.SamplesRoot(i):
		return index.Attr{Node: n, Mode: fs.ModeDir | 0o555, ModTime: d.modTime}, nil
	case index.ShardFile(i):
		d.pinAfter(i)
		size, err := d.sizeOf(i)
		return index.Attr{Node: n, Mode: 0o444, Size: size, ModTime: d.modTime}, err
	}
	err = d.inShardOf(n, func(x *index.Index, own index.Node) (err error) {
		a, err = x.Stat(own)
		return err
	})
	a.Node = n
	return a, err
}

// Lookup finds a name in a directory.
func (d *Dataset) Lookup(dir index.Node, name string) (a index.Attr, err error) {
	err = d.inShardOf(dir, func(x *index.Index, own index.Node) (err error) {
		a, err = x.Lookup(own, name)
		return err
	})
	a.Node = inShard(a.Node, dir.Shard())
	return a, err
}

// List lists a directory.
func (d *Dataset) List(dir index.Node, cursor uint64, yield func(index.Entry) bool) error {
	return d.inShardOf(dir, func(x *index.Index, own index.Node) error {
		return x.List(own, cursor, func(e index.Entry) bool {
			e.Node = e.Node.InShard(dir.Shard())
			return yield(e)
		})
	})
}

// Parent returns the directory that holds a directory, and its name there.
func (d *Dataset) Parent(dir index.Node) (parent index.Node, name string, err error) {
	err = d.inShardOf(dir, func(x *index.Index, own index.Node) (err error) {
		parent, name, err = x.Parent(own)
		return err
	})
	return inShard(parent, dir.Shard()), name, err
}

// Readlink returns the target of a symlink.
func (d *Dataset) Readlink(n index.Node) (target string, err error) {
	err = d.inShardOf(n, func(x *index.Index, own index.Node) (err error) {
		target, err = x.Readlink(own)
		return err
	})
	return target, err
}

// Members yields none, since most are not known.
func (d *Dataset) Members() iter.Seq[index.Node] { return slices.Values([]index.Node(nil)) }

// Read is index.Index.Read. read is to pass its requests on to Cache.
func (d *Dataset) Read(n index.Node, p []byte, off int64, read index.ReadFunc) (done int, err error) {
	if n.IsShardFile() {
		return d.readStored(n.Shard(), p, off, read)
	}
	err = d.inShardOf(n, func(x *index.Index, own index.Node) (err error) {
		done, err = x.Read(own, p, off, func(member index.Extent, p []byte, off int64) error {
			member.Shard = n.Shard()
			return read(member, p, off)
		})
		return err
	})
	return done, err
}

func (d *Dataset) readStored(i int, p []byte, off int64, read index.ReadFunc) (int, error) {
	size, err := d.sizeOf(i)
	if err != nil || off >= size || len(p) == 0 {
		return 0, err
	}
	p = p[:min(int64(len(p)), size-off)]
	if err := read(index.Extent{Shard: i, End: size, Stored: true}, p, off); err != nil {
		return 0, fmt.Errorf("shard %s, byte %d: %w", d.roster.Shards[i].Location, off, err)
	}
	return len(p), nil
}

// A Cache stands in for the cache.Reader of all the shards.
type Cache struct{ dataset *Dataset }

// Cache returns the dataset's cache.
func (d *Dataset) Cache() Cache { return Cache{d} }

// Read fills p, or fails.
func (c Cache) Read(ctx context.Context, request cache.Request, p []byte) error {
	h, err := c.dataset.acquire(request.Shard, request.Stored)
	if err != nil {
		return err
	}
	defer h.release()
	request.Shard = 0
	return h.contents.reader.Read(ctx, request, p)
}

var errNotCached = errors.New("the bytes are not known to be cached")

// ReadCached always fails. It serves only to hand the kernel a dataset that is being filled.
func (Cache) ReadCached(int, []byte, int64) error { return errNotCached }

// Stats adds up those of the open shards. The path and the pattern are those of the one that was read last.
func (c Cache) Stats() cache.Stats {
	all := c.dataset.group.Stats()
	all.Path = cmp.Or(c.dataset.roster.Source.Config.Cache.Path, cache.Auto)
	all.Pattern = "stray"
	c.dataset.eachOpen(func(open *contents) {
		own := open.reader.Stats()
		all.Path = own.Path
		all.Pattern = own.Pattern
		all.DiskBytes += own.DiskBytes
	})
	return all
}

// Fit is 0, since the size of the shards is not known.
func (Cache) Fit() (bytes, room int64) { return 0, 0 }

// Streaming is false: no single shard is likely to exceed the page cache.
func (Cache) Streaming() bool { return false }

// Filling is false: a fill covers only one shard.
func (Cache) Filling() bool { return false }

// Interrupt is Dataset.Interrupt.
func (c Cache) Interrupt() { c.dataset.Interrupt() }

// Memory returns the bytes of shard data that are held in memory.
func (c Cache) Memory() int64 { return c.dataset.group.Stats().MemoryBytes }

// Overhead allows for the decoders of the open shards, which lie outside the bound on shard data.
func (c Cache) Overhead() int64 {
	const forEachShard = 32 << 20
	return maxOpen / compressedWeight * forEachShard
}
