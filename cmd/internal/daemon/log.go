package daemon

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// OpenLog opens the log of the mount at point, in the cache directory. The log
// of the mount that was there before is kept, with ".1" after its name.
func OpenLog(cacheDir, point string) (*os.File, error) {
	dir := filepath.Join(cacheDir, "logs")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, fmt.Sprintf("%.50s-%08x.log", filepath.Base(point), uint32(xxh3.HashString(point))))
	_ = os.Rename(path, path+".1") // there may be none
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
