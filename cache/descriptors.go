package cache

import "shardfs/cache/internal/source"

// CheckDescriptorLimit fails if the process may open too few files for a cache to serve
// many reads at once. The error gives the limit that is needed.
func CheckDescriptorLimit() error { return source.CheckDescriptorLimit() }
