package fs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"shardfs/fs/internal/labelmap"
	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
)

// A fileList is one of MountConfig.FileLists that has been read.
type fileList struct {
	path    string // absolute
	columns []labelmap.Column
}

// readFileLists comes before the scan, which may take hours, so that a mistyped name fails at once.
func readFileLists(paths []string) (lists []fileList, err error) {
	for _, path := range paths {
		list, err := readFileList(path)
		if err != nil {
			return nil, fmt.Errorf("file list %s: %w", path, err)
		}
		lists = append(lists, list)
	}
	return lists, nil
}

func readFileList(path string) (list fileList, err error) {
	if shardset.IsURL(path) {
		return list, errors.New("it must be a file; download it first")
	}
	list.path, err = filepath.Abs(path)
	if err != nil {
		return list, err
	}
	text, err := textfile.Read(list.path)
	if err != nil {
		return list, err
	}
	list.columns, err = labelmap.PathColumns(text)
	return list, err
}

// addFileLists hands the first server's lists to the catalog, and lets go of their text.
func (m *Mount) addFileLists(ctx context.Context, catalog *filelist.Catalog) error {
	m.cfg.FileLists = nil
	for _, list := range m.fileLists {
		report, err := catalog.Add(ctx, list.path, list.columns)
		if err != nil {
			return fmt.Errorf("file list %s: %w", list.path, err)
		}
		m.cfg.FileLists = append(m.cfg.FileLists, list.path)
		if report.Missing > 0 {
			m.cfg.Log.Warn(fmt.Sprintf("file list %s: %d of its %d files are not in the mount (first: %.200q)",
				list.path, report.Missing, report.Files, report.FirstMissing))
		}
		if report.Repeated > 0 {
			m.cfg.Log.Warn(fmt.Sprintf("file list %s: %d of its %d lines repeat a file, which makes its order harder to recognise",
				list.path, report.Repeated, report.Files))
		}
	}
	m.fileLists = nil
	return nil
}

// addFileListsAgain is for a later server. Readers are waiting for it, so a list that is gone only gets a warning.
func (m *Mount) addFileListsAgain(ctx context.Context, catalog *filelist.Catalog) {
	for _, path := range m.cfg.FileLists {
		var list fileList
		err := errors.New("it is a pipe, or is hidden by the mount")
		if !textfile.IsDescriptor(path) && !strings.HasPrefix(path, m.Point()+"/") {
			list, err = readFileList(path)
		}
		if err == nil {
			_, err = catalog.Add(ctx, path, list.columns)
		}
		if err != nil {
			m.cfg.Log.Warn(fmt.Sprintf("file list %s cannot be used after the restart: %v", path, err))
		}
	}
}
