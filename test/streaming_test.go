package test

import (
	"fmt"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
)

func TestEachDirectoryOfShardsHasItsSidecars(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{
		"train/0.tar": tarOf("a.jpg", "b.jpg", "a.cls"), `train/"1".tar`: tarOf("c.jpg"), "val/0.tar": tarOf("d.jpg", "d.cls"), "extra.tar": tarOf("e.jpg"),
	})
	m := mount(t, "--view", "shards", dir)
	for path, want := range map[string]string{
		"sizes.json":       `{"extra.tar": 1, "train/\"1\".tar": 1, "train/0.tar": 3, "val/0.tar": 1}`,
		"train/sizes.json": `{"\"1\".tar": 1, "0.tar": 3}`,
		"__len__":          "4", "train/__len__": "4", "val/__len__": "1",
		"val/_info.json": `{"splits": {"validation": {"name": "validation", "num_samples": 1, "filenames": ["0.tar"], "shard_lengths": [1]}}}`,
		"_info.json": `{"splits": {"train": {"name": "train", "num_samples": 4, "filenames": ["train/\"1\".tar", "train/0.tar"], "shard_lengths": [1, 3]},
			"validation": {"name": "validation", "num_samples": 1, "filenames": ["val/0.tar"], "shard_lengths": [1]},
			"other": {"name": "other", "num_samples": 1, "filenames": ["extra.tar"], "shard_lengths": [1]}}}`,
		"shardindex.json": `{"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": [
			{"url": "train/\"1\".tar", "nsamples": 1, "filesize": 2048}, {"url": "train/0.tar", "nsamples": 3, "filesize": 4096}]}`,
		"shardindex-validation.json": `{"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": [{"url": "val/0.tar", "nsamples": 1, "filesize": 3072}]}`,
	} {
		equal(t, path, strings.Join(strings.Fields(string(readFile(t, m.path(path)))), ""), strings.Join(strings.Fields(want), ""))
	}
	equal(t, "a directory", fmt.Sprint(list(t, m.path("val"))), "[0.tar sizes.json _info.json __len__ shardindex.json]")
}

func TestShardsAreServedThroughTheCache(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 400, Size: 40_000, Shards: 2, Classes: 3}
	dir := generateIndexed(t, spec)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		sameBytes(t, m.path("shards", synthetic.ShardName(1)), dir+"/"+synthetic.ShardName(1))
	})

	s := serve(t, dir)
	args := []string{"--cache-dir", t.TempDir(), s.URL + "/"}
	m := mount(t, args...)
	for n := range spec.Shards {
		sameBytes(t, m.path("shards", synthetic.ShardName(n)), dir+"/"+synthetic.ShardName(n))
	}
	equal(t, "bytes fetched", m.stats().SourceBytes, bytesOf(t, dir))
	atMost(t, "requests", m.stats().SourceRequests, 40)
	m.unmount()
	m = mount(t, args...)
	readEpoch(t, m.path("files"), spec, inOrder(spec.Files), 1)
	equal(t, "bytes fetched for their members", m.stats().SourceBytes, 0)
}
