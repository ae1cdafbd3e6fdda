package fs

import (
	"context"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/doctor"
	"shardfs/fs/internal/pack"
	"shardfs/fs/internal/reindex"
	"shardfs/fs/internal/textfile"
	"shardfs/fs/internal/verify"
)

// An IndexReport describes a portable index that has been written.
type IndexReport struct {
	Path    string `json:"path"`
	Shards  int    `json:"shards"`
	Samples int64  `json:"samples"`
	Files   int64  `json:"files"`
}

// WriteIndex reads the shards whole and writes their portable index to output,
// which may be a directory. By default that is the one the shards share.
func WriteIndex(ctx context.Context, cfg Config, output string) (IndexReport, error) {
	report, err := reindex.Run(ctx, dataset.Config(cfg), output)
	return IndexReport(report), err
}

// WriteIndexPart does one of several parts of the reading that WriteIndex does, and writes the result
// into a directory. Parts count from 0, and may run on any machines that share the storage.
func WriteIndexPart(ctx context.Context, cfg Config, part, parts int, dir string) (IndexReport, error) {
	report, err := reindex.WritePart(ctx, dataset.Config(cfg), part, parts, dir)
	return IndexReport(report), err
}

// MergeIndex writes the same bytes as WriteIndex, from all the parts in a directory.
func MergeIndex(ctx context.Context, cfg Config, dir, output string) (IndexReport, error) {
	report, err := reindex.Merge(ctx, dataset.Config(cfg), dir, output)
	return IndexReport(report), err
}

// A Problem is one thing that is wrong with a dataset.
type Problem struct {
	Kind    string `json:"kind"`
	Shard   string `json:"shard,omitempty"`
	Member  string `json:"member,omitempty"`
	Message string `json:"message"`
}

// A VerifyReport says what reading a whole dataset has shown.
type VerifyReport struct {
	Shards   int       `json:"shards"` // that were there to be read
	Samples  int64     `json:"samples"`
	Files    int64     `json:"files"`
	Bytes    int64     `json:"bytes"`
	Compared int       `json:"compared_shards"` // with the checksums in a portable index
	Problems []Problem `json:"problems"`
}

// Verify reads every byte of the shards, from where they are and from no cache. An
// error means that it could not go on, and not that there are problems.
func Verify(ctx context.Context, cfg Config) (VerifyReport, error) {
	r, err := verify.Run(ctx, dataset.Config(cfg))
	problems := make([]Problem, len(r.Problems))
	for i, p := range r.Problems {
		problems[i] = Problem(p)
	}
	return VerifyReport{r.Shards, r.Samples, r.Files, r.Bytes, r.Compared, problems}, err
}

type (
	// A Job is how a dataset is going to be read.
	Job = doctor.Job

	// A Diagnosis describes a dataset, what would hurt a training run, and how to load it.
	Diagnosis = doctor.Report

	// A Spread describes some sizes in a Diagnosis.
	Spread = doctor.Spread
)

// AnyWorkers as Job.Workers leaves their number to the advice.
const AnyWorkers = doctor.AnyWorkers

// Diagnose opens the shards as a mount would, and looks at their index.
func Diagnose(ctx context.Context, cfg Config, job Job) (*Diagnosis, error) {
	return doctor.Run(ctx, dataset.Config(cfg), job)
}

type (
	// PackConfig says what to pack, and how.
	PackConfig = pack.Config

	// A PackReport describes a dataset that has been packed.
	PackReport = pack.Report
)

// Pack writes loose files as shards with their sidecars, or finishes doing so.
func Pack(ctx context.Context, cfg PackConfig) (PackReport, error) { return pack.Run(ctx, cfg) }

// CheckPackName reports whether text can be PackConfig.Name.
func CheckPackName(text string) error { return pack.CheckName(text) }

// DecodeText decodes a file that someone typed or saved, in UTF-8 or UTF-16. Every line
// of the result ends in "\n" alone.
func DecodeText(data []byte) (string, error) { return textfile.Decode(data) }
