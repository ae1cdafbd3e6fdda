package index

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"

	"shardfs/index/internal/tarscan"
	"shardfs/index/internal/tfrecord"
	"shardfs/index/internal/window"
)

const (
	// chunkSize is how much of a member one checksum covers, and so the least
	// that a checked read must fetch.
	chunkSize = 64 << 10

	blockSize = 512

	// probeSize is how much of each end stands for a shard that is no plain tar.
	probeSize = 4 << 10

	// reportEvery is how many bytes pass between reports of progress.
	reportEvery = 8 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A scan turns one shard into its section.
type scan struct {
	cfg   *Config
	shard Shard
	in    *input
	draft *draft
	info  shardInfo

	// earlier has checksums to keep in place of new ones. It is nil in most scans.
	earlier earlierSums
}

func (s *scan) keepsSums() bool { return s.cfg.Checksums || s.earlier != nil }

// An input is a shard's bytes. It reports progress, and tells a read that failed
// from a shard that is damaged.
type input struct {
	ctx      context.Context
	r        io.ReaderAt
	advance  func(bytes int64)
	reported int64
	failure  error
}

func (in *input) ReadAt(p []byte, off int64) (n int, err error) {
	if off-in.reported >= reportEvery {
		in.report(off)
	}
	if err = in.ctx.Err(); err == nil {
		n, err = in.r.ReadAt(p, off)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		in.failure = err
	}
	return n, err
}

func (in *input) report(off int64) {
	in.advance(off - in.reported)
	in.reported = off
}

// A damage is what is wrong with a shard itself, and will not pass.
type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

func scanShard(cfg *Config, shard Shard, in *input, earlier earlierSums) ([]byte, shardInfo, error) {
	s := &scan{cfg: cfg, shard: shard, in: in, draft: newDraft(shard.Size), earlier: earlier}
	s.info = shardInfo{size: uint64(shard.Size), version: shard.version(), stem: shard.Stem, revision: formatVersion, field: cfg.Labels.field()}
	in.report(0)
	data, err := s.run()
	in.report(shard.Size)
	if err != nil && in.failure == nil && in.ctx.Err() == nil {
		err = damage{err}
	}
	return data, s.info, s.blameNextPart(err)
}

// blameNextPart allows for a missing last part, which no name can show.
func (s *scan) blameNextPart(err error) error {
	if s.shard.NextPart == "" {
		return err
	}
	if err == nil && s.info.notes[noteUnfinished].count > 0 {
		return damage{fmt.Errorf("it has no end marker, so its part %s seems to be missing", s.shard.NextPart)}
	}
	if _, damaged := errors.AsType[damage](err); damaged {
		return fmt.Errorf("%w; if it is cut short, its part %s may be missing", err, s.shard.NextPart)
	}
	return err
}

func (s *scan) run() ([]byte, error) {
	content := window.OnFile(s.in, s.shard.Size)
	decoder, err := s.decoder(content)
	if err != nil {
		return nil, err
	}
	if decoder == nil {
		err = s.members(content)
	} else {
		err = s.decodedMembers(decoder)
	}
	if err == nil && !s.info.isPlainTar() {
		s.info.probes[1], err = probe(content, max(s.shard.Size-probeSize, 0), probeSize)
	}
	if err == nil {
		err = s.draft.resolveLinks()
	}
	if err == nil {
		err = s.labelLinks(content)
	}
	if err != nil {
		return nil, err
	}
	s.draft.gatherSamples()
	s.draft.noteDanglingLinks()
	s.draft.settleNames()
	if !s.keepsSums() && s.info.format != recordFormat {
		s.info.probes = [3]span{}
	} else {
		s.info.checked = 1
	}
	return s.draft.encode(&s.info), nil
}

// decoder returns nil unless the shard is compressed.
func (s *scan) decoder(file *window.Window) (Decoder, error) {
	head, err := file.Read(0, blockSize, probeSize)
	if err == nil {
		s.info.probes[0], err = probe(file, 0, probeSize)
	}
	// A tar or a TFRecord may start with any bytes, so their checksums count first.
	if err != nil || s.cfg.Decode == nil || tarscan.Starts(head) || tfrecord.Starts(head) {
		return nil, err
	}
	return s.cfg.Decode(s.in.ctx, s.in, s.shard.Size)
}

// recordName matches the names that TFRecord files go by, and none of a tar.
var recordName = regexp.MustCompile(`(?i)(tfrec[^/.]*|\.records?|-of-\d+|\.records?-\d+)(\.(gz|zst|zz|zlib))?$`)

func (s *scan) members(content *window.Window) error {
	head, err := content.Read(0, blockSize, 0)
	switch {
	case err != nil:
		return err
	case tfrecord.Starts(head) && !tarscan.Starts(head),
		len(head) == 0 && recordName.MatchString(s.shard.Name): // it has no content to tell by
		s.info.format = recordFormat
		return s.records(tfrecord.New(content))
	}
	return s.tar(content)
}

func (s *scan) decodedMembers(decoder Decoder) error {
	defer decoder.Close()
	err := s.members(window.OnStream(decoder))
	if err == nil {
		s.draft.streamMap = decoder.Map()
		s.info.mapSize = uint64(len(s.draft.streamMap))
	}
	return err
}

func probe(content *window.Window, off, size int64) (span, error) {
	b, err := content.Read(off, int(size), 0)
	return spanOf(off, b), err
}

func spanOf(off int64, data []byte) span {
	return span{uint64(off), uint64(len(data)), uint64(crc32.Checksum(data, castagnoli))}
}

// chunkCount returns how many checksums a member has. An empty one has that of its headers.
func chunkCount(stored int64) int64 { return max(stored-1, 0)/chunkSize + 1 }

// sumChunks gives content its checksums. The first also covers the headers that
// start at from.
func (s *scan) sumChunks(c *content, from int64, read func(off int64, n int) ([]byte, error)) error {
	if c.headerBlocks = uint32((c.offset - from) / blockSize); c.stored > chunkSize {
		c.moreSums = uint64(len(s.draft.sums))
	}
	end := c.offset + c.stored
	for to := min(c.offset+chunkSize, end); ; from, to = to, min(to+chunkSize, end) {
		b, err := read(from, int(to-from))
		if err != nil {
			return err
		}
		if sum := crc32.Checksum(b, castagnoli); from <= c.offset {
			c.sum = sum
		} else {
			s.draft.sums = append(s.draft.sums, sum)
		}
		if to == end {
			return nil
		}
	}
}
