package source

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Location is where a file or a directory is kept. Its query and password may
// be secrets, so it prints without them.
type Location struct {
	origin string // scheme://host, or "" for a path on this machine
	raw    string // the path as its store spells it: escaped in an HTTP URL
	query  string
	user   string // with its password, escaped
}

// LocalPath returns the location of an absolute path.
func LocalPath(path string) Location { return Location{raw: path} }

// ParseURL takes an http://, https:// or s3:// URL. All that follows the bucket
// of an s3:// URL is the key, as in the AWS command line.
func ParseURL(text string) (Location, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	scheme = strings.ToLower(scheme)
	rest, slashes := strings.CutPrefix(rest, "//")
	switch {
	case !slices.Contains([]string{"http", "https", "s3"}, scheme):
		return Location{}, fmt.Errorf("%s: URLs are not supported; use http://, https:// or s3://, or mount the storage", scheme)
	case !slashes:
		return Location{}, fmt.Errorf("a URL must start with %s://", scheme)
	case scheme == "s3":
		bucket, key, _ := strings.Cut(rest, "/")
		if bucket == "" || strings.ContainsAny(bucket, "@:?*") {
			return Location{}, errors.New("an s3:// URL must start with the name of a bucket")
		}
		return Location{origin: "s3://" + bucket, raw: "/" + key}, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" { // err would quote the secrets
		return Location{}, fmt.Errorf("an %s:// URL is malformed; check its host, its port and its %% escapes", scheme)
	}
	return Location{
		origin: scheme + "://" + strings.ToLower(u.Host), raw: "/" + strings.TrimPrefix(u.EscapedPath(), "/"),
		query: strings.ReplaceAll(u.RawQuery, " ", "%20"), user: u.User.String(),
	}, nil
}

// IsLocal reports whether l is on a mounted filesystem.
func (l Location) IsLocal() bool { return l.origin == "" }

// IsHTTP reports whether l is on a web server, which cannot be listed.
func (l Location) IsHTTP() bool { return strings.HasPrefix(l.origin, "http") }

// CanList reports whether the store can list the files in a directory. A web server cannot.
func (l Location) CanList() bool { return !l.IsHTTP() }

// Path returns the clean, unescaped path, with no host or query.
func (l Location) Path() string {
	if l.IsLocal() {
		return l.raw
	}
	p := l.raw
	if l.IsHTTP() {
		p, _ = url.PathUnescape(p) // it has been parsed or escaped here
	}
	return path.Clean("/" + p)
}

func (l Location) String() string { return l.origin + l.Path() }

// Dir returns the directory that holds l. Like Join it keeps the query, since
// some stores take one token for a whole directory.
func (l Location) Dir() Location {
	raw := strings.TrimRight(l.raw, "/")
	l.raw = raw[:max(strings.LastIndexByte(raw, '/'), 0)]
	if l.raw == "" {
		l.raw = "/"
	}
	return l
}

// Join returns the location of a relative path below l. An empty name gives l
// with a slash at its end.
func (l Location) Join(name string) Location {
	if l.IsLocal() {
		return LocalPath(path.Join(l.raw, name))
	}
	if l.IsHTTP() {
		name = (&url.URL{Path: name}).EscapedPath()
	}
	l.raw = strings.TrimSuffix(l.raw, "/") + "/" + name
	return l
}

func (l Location) url() *url.URL {
	u, _ := url.Parse(strings.Replace(l.origin, "://", "://"+l.user+"@", 1) + l.raw) // it has been parsed before
	if u.RawQuery = l.query; l.user == "" {
		u.User = nil
	}
	return u
}

func (l Location) bucketAndKey() (bucket, key string) {
	return strings.TrimPrefix(l.origin, "s3://"), l.raw[1:]
}

// signing lists what S3, CloudFront, Google and Azure add to a URL when they
// sign it, besides the parameters that start with x-amz- and x-goog-.
var signing = strings.Fields(`signature expires awsaccesskeyid googleaccessid policy key-pair-id
	sig se st sp sv sr ss srt spr sip si skoid sktid skt ske sks skv`)

// identity tells l from every other object. The query may choose the object, so
// it counts, but an object that is signed anew is still the same.
func (l Location) identity() string {
	params := strings.Split(l.query, "&")
	name := func(param string) string {
		name, _, _ := strings.Cut(strings.ToLower(param), "=")
		return name
	}
	if slices.ContainsFunc(params, func(p string) bool { return name(p) == "sig" || strings.HasSuffix(name(p), "signature") }) {
		params = slices.DeleteFunc(params, func(p string) bool {
			return slices.Contains(signing, name(p)) || strings.HasPrefix(name(p), "x-amz-") || strings.HasPrefix(name(p), "x-goog-")
		})
	}
	return l.origin + l.raw + "?" + strings.Join(params, "&")
}
