package source

import (
	"fmt"
	"path"
	"strings"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/backend/web"
)

// A Location is where a file or a directory is kept. Its query and password may
// be secrets, so it prints without them.
type Location struct{ url backend.URL }

// LocalPath returns the location of an absolute path.
func LocalPath(path string) Location { return Location{backend.URL{Path: path}} }

// ParseURL takes a URL of any supported scheme.
func ParseURL(text string) (Location, error) {
	u, err := schemes.Parse(text)
	return Location{u}, err
}

// scheme returns nil for a local path.
func (l Location) scheme() *backend.Scheme { return schemes.Lookup(l.url) }

// IsLocal reports whether l is on a mounted filesystem.
func (l Location) IsLocal() bool { return l.url.Origin == "" }

// IsHTTP reports whether l is on a web server.
func (l Location) IsHTTP() bool { return l.scheme() == web.Scheme }

// CanList reports whether the store can list the files in a directory. A web server cannot.
func (l Location) CanList() bool { return l.IsLocal() || l.scheme().CanList }

// Path returns the clean, unescaped path, with no host or query.
func (l Location) Path() string {
	if l.IsLocal() {
		return l.url.Path
	}
	return path.Clean(l.unescapedPath())
}

func (l Location) unescapedPath() string {
	if strings.Contains(l.url.Path, "%") && l.scheme().Unescape != nil {
		return l.scheme().Unescape(l.url.Path)
	}
	return l.url.Path
}

// EndsInSlash reports whether l was spelt as a directory.
func (l Location) EndsInSlash() bool { return strings.HasSuffix(l.url.Path, "/") }

func (l Location) String() string { return l.url.Origin + l.Path() }

// Dir returns the directory that holds l. Like Join it keeps the query, since
// some stores take one token for a whole directory.
func (l Location) Dir() Location {
	trimmed := strings.TrimRight(l.url.Path, "/")
	lastSlash := strings.LastIndexByte(trimmed, '/')
	l.url.Path = "/"
	if lastSlash > 0 {
		l.url.Path = trimmed[:lastSlash]
	}
	// A key may have an empty part, as a//b has. Join takes one slash off, so such a directory keeps both.
	if lastSlash > 0 && strings.HasSuffix(l.url.Path, "/") && !l.IsLocal() && l.CanList() {
		l.url.Path += "/"
	}
	return l
}

// root returns the top of l's store, with l's query.
func (l Location) root() Location {
	l.url.Path = "/"
	return l
}

// Join returns the location of a relative path below l. An empty name gives a URL
// with a slash at its end.
func (l Location) Join(name string) Location {
	if l.IsLocal() {
		return LocalPath(path.Join(l.url.Path, name))
	}
	escape := l.scheme().Escape
	if escape != nil {
		name = escape(name)
	}
	l.url.Path = strings.TrimSuffix(l.url.Path, "/") + "/" + name
	return l
}

// GobEncode includes the secrets of a URL.
func (l Location) GobEncode() ([]byte, error) {
	return []byte(strings.Join([]string{l.url.Origin, l.url.Query, l.url.User, l.url.Path}, "\x00")), nil
}

// GobDecode undoes GobEncode.
func (l *Location) GobDecode(data []byte) error {
	parts := append(strings.SplitN(string(data), "\x00", 4), "", "", "")
	decoded := Location{backend.URL{Origin: parts[0], Query: parts[1], User: parts[2], Path: parts[3]}}
	if !decoded.IsLocal() && decoded.scheme() == nil {
		return fmt.Errorf("the scheme of %s is not supported", decoded.url.Origin)
	}
	*l = decoded
	return nil
}

// OnNetwork reports whether path is on a network or FUSE filesystem. A path that does not
// exist is judged by the nearest directory above it that does.
func OnNetwork(path string) bool { return file.OnNetwork([]string{path})[0] }

// CrossNetwork reports, for each location, whether a read of it crosses a network.
func CrossNetwork(locations []Location) []bool {
	var paths []string
	for _, l := range locations {
		if l.IsLocal() {
			paths = append(paths, l.Path())
		}
	}
	onNetwork := file.OnNetwork(paths)
	crosses := make([]bool, len(locations))
	for i, l := range locations {
		crosses[i] = true
		if l.IsLocal() {
			crosses[i] = onNetwork[0]
			onNetwork = onNetwork[1:]
		}
	}
	return crosses
}
