// Package osutil holds the small helpers around package os that several packages share.
package osutil

import (
	"errors"
	"os"
	"strings"
)

// Cause strips the operation and the path from an error of package os, for a message that gives them itself.
func Cause(err error) error {
	switch err.(type) { //nolint:errorlint // only the outermost is to go
	case *os.PathError, *os.LinkError:
		return errors.Unwrap(err)
	}
	return err
}

// IsDir reports whether a path is a directory, or a link to one.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsFile reports whether a path is a regular file, or a link to one.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// ShellQuote returns text as one word of a shell's command.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
