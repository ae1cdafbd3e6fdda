package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A URL is the address of an object or a directory. Query and User may be secrets.
type URL struct {
	Origin string // scheme://host, or "" on a mounted filesystem
	Path   string // starts with a slash, and is escaped as its scheme requires
	Query  string
	User   string // with its password, escaped
}

// A Scheme is a family of URLs, and the backend that serves them.
type Scheme struct {
	Names   []string // in lower case, such as "http" and "https"
	CanList bool

	// HasBranches says that the backend is a Pinner.
	HasBranches bool

	// Parse is given one of Names, and what follows "://". Its errors must not quote that.
	Parse func(name, rest string) (URL, error)

	// Escape turns file names into part of a URL's Path, and Unescape turns a Path back.
	// Both are nil if paths are spelled as they are.
	Escape, Unescape func(string) string

	// Connect loads settings and credentials. It is called when the first URL is used.
	Connect func(context.Context, Options) (Backend, error)
}

// A Registry is the schemes that are supported.
type Registry []*Scheme

// Lookup returns the scheme of a URL, or nil.
func (r Registry) Lookup(u URL) *Scheme {
	name, _, _ := strings.Cut(u.Origin, ":")
	return r.named(name)
}

func (r Registry) named(name string) *Scheme {
	for _, scheme := range r {
		if slices.Contains(scheme.Names, name) {
			return scheme
		}
	}
	return nil
}

// Parse parses a URL by the rules of its scheme.
func (r Registry) Parse(text string) (URL, error) {
	name, rest, _ := strings.Cut(text, ":")
	name = strings.ToLower(name)
	scheme := r.named(name)
	if scheme == nil {
		return URL{}, fmt.Errorf("%s: URLs are not supported; use %s, or mount the storage", name, r.choices())
	}
	rest, hasSlashes := strings.CutPrefix(rest, "//")
	if !hasSlashes {
		return URL{}, fmt.Errorf("a URL must start with %s://", name)
	}
	return scheme.Parse(name, rest)
}

// choices returns a list such as "http://, https:// or s3://".
func (r Registry) choices() string {
	var names []string
	for _, scheme := range r {
		names = append(names, scheme.Names...)
	}
	last := len(names) - 1
	return strings.Join(names[:last], "://, ") + ":// or " + names[last] + "://"
}
