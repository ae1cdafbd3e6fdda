// Package test tries shardfs end to end: the built command, real mounts, real
// loaders and shards that other tools wrote.
package test
