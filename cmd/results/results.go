// Package results writes and reads the folder that a benchmark leaves: raw.csv,
// summary.yaml and metadata.yaml. It measures nothing. docs/bench-reference.md describes the
// files, which every later release must read: add fields, but never rename one.
package results

import "time"

// format is the version of the three files.
const format = 1

const (
	rawFile      = "raw.csv"
	summaryFile  = "summary.yaml"
	metadataFile = "metadata.yaml"
)

// A Run is one folder, less its calls.
type Run struct {
	Path     string   `json:"path"`
	Summary  Summary  `json:"summary"`
	Metadata Metadata `json:"metadata"`
}

// A Summary is what a run found.
type Summary struct {
	Format   int    `json:"format" yaml:"format"`
	Run      string `json:"run" yaml:"run"`
	Workload string `json:"workload" yaml:"workload"`

	// Stopped says why a run ended early. The phases that it has are whole.
	Stopped string `json:"stopped,omitempty" yaml:"stopped,omitempty"`

	Phases  []Phase  `json:"phases" yaml:"phases"`
	Targets []Target `json:"targets,omitempty" yaml:"targets,omitempty"`
}

// A Phase is a part of a run that has figures of its own, such as an epoch.
type Phase struct {
	Name string `json:"name" yaml:"name"`

	// The end of a figure's name gives its unit: per_second, seconds, bytes or share.
	Figures map[string]float64 `json:"figures" yaml:"figures"`

	// Latency is by operation.
	Latency map[string]Latency `json:"latency_seconds,omitempty" yaml:"latency_seconds,omitempty"`
}

// A Latency is how many seconds the calls of one operation took.
type Latency struct {
	Calls int     `json:"calls" yaml:"calls"`
	Mean  float64 `json:"mean" yaml:"mean"`
	P50   float64 `json:"p50" yaml:"p50"`
	P95   float64 `json:"p95" yaml:"p95"`
	P99   float64 `json:"p99" yaml:"p99"`
	Max   float64 `json:"max" yaml:"max"`

	// Curve pairs percentiles with seconds, as far as there are calls to tell them from Max.
	Curve [][2]float64 `json:"curve" yaml:"curve,flow"`
}

// A Target is a bound that a run was held to.
type Target struct {
	Name  string  `json:"name" yaml:"name"`
	Value float64 `json:"value" yaml:"value"`
	Want  string  `json:"want" yaml:"want"`
	Met   bool    `json:"met" yaml:"met"`
}

// Metadata is how and where a run was made.
type Metadata struct {
	Format        int            `json:"format" yaml:"format"`
	Run           string         `json:"run" yaml:"run"`
	Workload      string         `json:"workload" yaml:"workload"`
	Version       string         `json:"shardfs_version" yaml:"shardfs_version"`
	Started       time.Time      `json:"started" yaml:"started"`
	CachesDropped bool           `json:"caches_dropped" yaml:"caches_dropped"`
	Settings      map[string]any `json:"settings" yaml:"settings"`
	Machine       Machine        `json:"machine" yaml:"machine"`

	// Filesystem is that of the run's directory. Checkpoints is set if they went to another.
	Filesystem  Filesystem  `json:"filesystem" yaml:"filesystem"`
	Checkpoints *Filesystem `json:"checkpoint_filesystem,omitempty" yaml:"checkpoint_filesystem,omitempty"`
}

// A Call is one line of raw.csv.
type Call struct {
	Operation    string
	Worker       int
	Start, Took  time.Duration // Start counts from the start of the run
	Items, Bytes int64
	Path         string // below the run's directory, which is "."; empty if the call has none
}
