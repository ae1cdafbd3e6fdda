// Package headers reads the HTTP headers that a user gives, as text or in files.
// Its errors never quote them, since most are secrets.
package headers

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"shardfs/fs/internal/textfile"
)

var (
	token        = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	errMalformed = errors.New("want a name, a colon and a value, such as 'Authorization: Bearer TOKEN'")
)

// Check reports whether an argument is "Name: value" or "@FILE".
func Check(arg string) error {
	if len(arg) > 1 && arg[0] == '@' {
		return nil
	}
	return add(http.Header{}, arg)
}

func add(h http.Header, line string) error {
	name, value, ok := strings.Cut(line, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	if !ok || !token.MatchString(name) || value == "" || strings.ContainsFunc(value, isControl) {
		return errMalformed
	}
	h.Add(name, value)
	return nil
}

// Settle reads the headers once, to report what is wrong with them. It returns them in
// a form that holds in any process: a file by its whole path, and a pipe by its content.
func Settle(args []string) (settled []string, err error) {
	for _, arg := range args {
		h := http.Header{}
		path, isFile := strings.CutPrefix(arg, "@")
		if isFile {
			path, err = filepath.Abs(path)
			if err == nil {
				err = addFile(h, path)
			}
		} else {
			err = add(h, arg)
		}
		if err != nil {
			return nil, err
		}
		if isFile && canReread(path) {
			settled = append(settled, "@"+path)
			continue
		}
		settled = append(settled, lines(h)...)
	}
	return settled, nil
}

func lines(h http.Header) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			all = append(all, name+": "+value)
		}
	}
	return all
}

// Values returns the headers as they are now, or nil if a file cannot be read.
func Values(settled []string) []string {
	load, _ := Loader(settled)
	h, _ := load()
	return lines(h)
}

// Loader returns a function that reads the headers which Settle returned. They are renewable if
// some come from a file, which may have changed by the next call.
func Loader(settled []string) (load func() (http.Header, error), renewable bool) {
	return func() (http.Header, error) {
		h := http.Header{}
		for _, arg := range settled {
			var err error
			if arg[0] == '@' {
				err = addFile(h, arg[1:])
			} else {
				err = add(h, arg)
			}
			if err != nil {
				return nil, err
			}
		}
		return h, nil
	}, slices.ContainsFunc(settled, func(arg string) bool { return arg[0] == '@' })
}

// canReread is false for a pipe, and for a name such as /dev/fd/3, which means another file
// once the daemon has detached.
func canReread(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && !textfile.IsDescriptor(path)
}

func addFile(h http.Header, path string) error {
	text, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("header file %s: %w", path, err)
	}
	found := false
	for n, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		last := len(line) - 1
		if last > 0 && line[0] == line[last] && strings.Contains(`"'`, line[:1]) {
			line = line[1:last] // as cmd's echo leaves them
		}
		if err := add(h, line); err != nil {
			return fmt.Errorf("header file %s, line %d: %w", path, n+1, err)
		}
		found = true
	}
	if !found {
		return fmt.Errorf("header file %s holds no header", path)
	}
	return nil
}
