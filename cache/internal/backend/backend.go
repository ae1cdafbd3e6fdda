// Package backend defines what shardfs needs from a place that stores files: to describe
// an object, to list objects, and to read a range of one version of an object.
//
// The packages file, web, s3, gcs, azure and hub implement it, and mem fakes it. A backend makes
// one attempt at each request and caches no data. Package retry repeats what fails, and package
// backendtest holds the suite that every backend must pass.
//
// No error of a backend may hold a query, a password, a header or a server's own text,
// since any of them may be a secret.
package backend

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// A Backend is one kind of storage. It is safe for concurrent use.
type Backend interface {
	// Object returns a handle for the object at u. It makes no request.
	Object(u URL) Object

	// List returns one page of the objects whose paths start with that of prefix. The token
	// is empty for the first page, and then the Next of the page before.
	List(ctx context.Context, prefix URL, token string) (Page, error)

	// Close releases connections and descriptors. No object may be in use.
	Close()
}

// A Pinner is a backend whose URLs may name a branch, which moves.
type Pinner interface {
	// Pin returns a URL that stays with what u names now. Only its Query may differ.
	Pin(ctx context.Context, u URL) (URL, error)
}

// An Object is a handle for one stored file. It is safe for concurrent use, and may remember
// things between requests, such as the target of a redirect.
type Object interface {
	// ID tells the object from every other, and stays the same when its URL is signed anew.
	// It goes into the keys of users' disk caches, so its spelling must never change.
	ID() string

	// Stat describes the current version.
	Stat(ctx context.Context) (Info, error)

	// Read asks for the bytes from off up to end of the version that Stat described. If the
	// object has changed, Read or the body fails with ErrChanged. If the version's size is
	// UnknownSize, the body is the whole object as it is now.
	Read(ctx context.Context, version Info, off, end int64) (Body, error)
}

// UnknownSize is the size of an object whose store does not say how large it is.
const UnknownSize = -1

// UnknownEncoding is the encoding of an object that is known only from a listing.
const UnknownEncoding = "unknown"

// Info describes one version of an object.
type Info struct {
	Size int64

	// A remote store sets these as far as it knows them, spelled as in HTTP's headers.
	ETag, Modified, Encoding string

	// A mounted filesystem sets these. The times are in Unix nanoseconds.
	Inode        uint64
	Mtime, Ctime int64

	// SettlesIn is not zero if the object is so new that another write could leave all the
	// fields above as they are. The caller must wait that long before it reads.
	SettlesIn time.Duration
}

// HasValidator reports whether a remote store gave anything by which to tell two versions
// of the same size apart.
func (i Info) HasValidator() bool { return i.ETag != "" || i.Modified != "" }

// HasStrongETag reports whether the ETag alone identifies the bytes.
func (i Info) HasStrongETag() bool { return i.ETag != "" && !strings.HasPrefix(i.ETag, "W/") }

// A Body is the answer to a Read. It ends when it is closed, or when the context of the Read ends.
type Body struct {
	io.ReadCloser

	// Off and End say which bytes it holds. A store may send more or fewer than were asked for.
	Off, End int64

	// Ranged is false if the store ignored the range and sends the whole object.
	Ranged bool
}

// A Page is part of a listing.
type Page struct {
	Entries []Entry
	Next    string // the token of the next page, or "" after the last
}

// An Entry is one object of a listing.
type Entry struct {
	URL  URL
	Info Info // as Stat would give it, but perhaps without Modified and Encoding
}

// Counters are what the reads of some objects have cost so far.
type Counters struct {
	Bytes, Requests atomic.Int64
	Retries         atomic.Int64 // requests that followed a failed or stalled one
}

// Config says how to reach remote storage.
type Config struct {
	// Header, if set, returns what is sent to the hosts of http and https
	// locations. It is called at first use, and if Renewable after every 401.
	Header    func() (http.Header, error)
	Renewable bool

	Endpoint  string // of an S3 service other than the one that AWS's settings name
	Anonymous bool   // no credentials are looked for, or sent to a store

	// RequesterPays accepts the charges of a bucket in S3 or Google Cloud Storage that asks for that.
	RequesterPays bool

	// Env, if not nil, takes the place of the process's environment as the source of
	// credentials and of the settings of stores, such as AWS_ACCESS_KEY_ID and HF_TOKEN.
	// Nothing is then taken from the home directory or a metadata service either. Proxies
	// and the system's certificate authorities remain those of the process.
	Env map[string]string

	// Within, unless it is empty, lists the URLs of the only remote directories that may be reached.
	// Their redirects are followed wherever they lead.
	Within []string

	// Timeout is how long an outage is waited out.
	Timeout time.Duration
}

// Options are what a remote backend is made from.
type Options struct {
	Config
	MaxConnections int // to one host
}

// Getenv returns a credential or a setting from Env, or from the process's environment if Env is nil.
func (o Options) Getenv(name string) string {
	if o.Env != nil {
		return o.Env[name]
	}
	return os.Getenv(name)
}

// FirstEnv returns the first of some variables that is set, without the space around it.
func (o Options) FirstEnv(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(o.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

// Sleep returns after d, or with the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
