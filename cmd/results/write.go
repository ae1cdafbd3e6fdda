package results

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"shardfs/cmd/internal/atomicfile"
)

// A Writer makes the folder of one run.
type Writer struct {
	run  Run
	raw  *os.File
	csv  *csv.Writer
	kept int64 // the bytes of raw up to the end of the last phase
}

// Create makes the folder m.Run in out, and never takes over one that is there. If m has no
// name, it gets one from its workload and the time. Create fills in the machine and the start.
func Create(out string, m Metadata) (*Writer, error) {
	m.Format = format
	m.Machine = thisMachine()
	m.Started = time.Now().Truncate(time.Second)
	dir, err := makeFolder(out, &m)
	if err != nil {
		return nil, fmt.Errorf("cannot keep the results: %w", err)
	}
	w := &Writer{run: Run{Path: dir, Metadata: m, Summary: Summary{Format: format, Run: m.Run, Workload: m.Workload}}}
	w.raw, err = os.Create(filepath.Join(dir, rawFile))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	w.csv = csv.NewWriter(w.raw)
	_ = w.csv.Write([]string{"phase", "operation", "worker", "start_seconds", "seconds", "items", "bytes", "path"}) // Add tells of errors
	return w, nil
}

func makeFolder(out string, m *Metadata) (string, error) {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return "", err
	}
	named := m.Run != ""
	stamped := m.Workload + m.Started.Format("-20060102-150405")
	if !named {
		m.Run = stamped
	}
	for n := 2; ; n++ {
		dir := filepath.Join(out, m.Run)
		switch err := os.Mkdir(dir, 0o777); {
		case !errors.Is(err, fs.ErrExist):
			return dir, err
		case named:
			return "", fmt.Errorf("%s is there already; give the run another name, or remove that", dir)
		}
		m.Run = fmt.Sprint(stamped, "-", n)
	}
}

// Add writes the calls of a phase, and works out their latencies.
func (w *Writer) Add(phase string, figures map[string]float64, calls ...[]Call) error {
	took := map[string][]time.Duration{}
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 9, 64) }
	for _, some := range calls {
		for _, c := range some {
			took[c.Operation] = append(took[c.Operation], c.Took)
			_ = w.csv.Write([]string{ // an error stays until Flush
				phase, c.Operation, strconv.Itoa(c.Worker), seconds(c.Start), seconds(c.Took),
				strconv.FormatInt(c.Items, 10), strconv.FormatInt(c.Bytes, 10), pathCell(c.Path),
			})
		}
	}
	p := Phase{Name: phase, Figures: figures, Latency: map[string]Latency{}}
	for operation, durations := range took {
		p.Latency[operation] = latencyOf(durations)
	}
	w.run.Summary.Phases = append(w.run.Summary.Phases, p)
	w.csv.Flush()
	if w.csv.Error() != nil {
		_ = w.raw.Truncate(w.kept) // which may make room for the summary
		return w.csv.Error()
	}
	w.kept, _ = w.raw.Seek(0, io.SeekCurrent) // it is a regular file
	return nil
}

// AddTarget records a target.
func (w *Writer) AddTarget(t Target) { w.run.Summary.Targets = append(w.run.Summary.Targets, t) }

// DroppedCaches records that the kernel's caches were emptied.
func (w *Writer) DroppedCaches() { w.run.Metadata.CachesDropped = true }

// Close finishes the folder. stopped is what ended the run early, if anything did. A run
// that has no phase leaves no folder, and its Path is empty.
func (w *Writer) Close(stopped error) (Run, error) {
	dir := w.run.Path
	err := w.raw.Close()
	if len(w.run.Summary.Phases) == 0 {
		return Run{}, errors.Join(os.Remove(w.raw.Name()), os.Remove(dir))
	}
	if stopped != nil {
		w.run.Summary.Stopped = stopped.Error()
	}
	// The summary comes last, and so marks a folder as finished.
	metadataErr := writeYAML(filepath.Join(dir, metadataFile), w.run.Metadata)
	summaryErr := writeYAML(filepath.Join(dir, summaryFile), w.run.Summary)
	return w.run, cmp.Or(err, metadataErr, summaryErr)
}

func writeYAML(path string, value any) error {
	text, err := marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}
