package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// Read reads the folder of a run.
func Read(dir string) (Run, error) {
	r := Run{Path: dir}
	err := readYAML(dir, summaryFile, &r.Summary)
	if err == nil {
		err = readYAML(dir, metadataFile, &r.Metadata)
	}
	if err == nil && len(r.Summary.Phases) == 0 {
		err = fmt.Errorf("%s has no phases", filepath.Join(dir, summaryFile))
	}
	if err == nil && (r.Summary.Run != r.Metadata.Run || r.Summary.Workload != r.Metadata.Workload) {
		err = fmt.Errorf("the %s and the %s in %s are of different runs", summaryFile, metadataFile, dir)
	}
	return r, err
}

func readYAML(dir, name string, into any) error {
	path := filepath.Join(dir, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not the folder of a finished run: it has no %s", dir, name)
	}
	if err != nil {
		return err
	}
	var header struct{ Format int }
	err = yaml.Unmarshal(text, &header)
	switch {
	case err != nil:
	case header.Format > format:
		err = fmt.Errorf("it has format %d, which needs a newer shardfs", header.Format)
	case header.Format < 1:
		err = errors.New("it does not say its format, so shardfs bench did not write it")
	default:
		err = yaml.Unmarshal(text, into)
	}
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(wrong.Errors[0]) // it has a line for each
	} else if err == nil {
		_, err = json.Marshal(into) // which refuses a number that is not finite
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
