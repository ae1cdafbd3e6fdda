package cache

import (
	"cmp"

	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/source"
)

// A Group lets Files that are opened one by one share one bound on memory, and one set of counters.
// Each must be of a single file.
type Group struct {
	memory   *memory.Tier
	counters source.Counters
	meter    meter.Meter
}

// sourcesInPlace is a file and its decoded content.
const sourcesInPlace = 2

// NewGroup takes the same bound as Config.Memory.
func NewGroup(bound int64) (*Group, error) {
	tier, err := memory.New(max(cmp.Or(bound, DefaultMemory()), MinMemory))
	return &Group{memory: tier}, err
}

// Stats returns the counters of all the group's readers together, and their memory.
func (g *Group) Stats() Stats {
	s := countedStats(&g.counters, &g.meter)
	s.MemoryBytes = g.memory.Bytes()
	return s
}

// Close releases the memory. All the group's Files must have been closed.
func (g *Group) Close() { g.memory.Close() }
