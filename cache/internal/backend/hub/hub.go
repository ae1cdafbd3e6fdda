// Package hub is the backend for hf:// URLs, which name the datasets of the Hugging Face Hub.
//
// A URL's Origin is the repository with its revision, and its Query the commit once that is pinned. Everything
// is read at that commit. A file's ETag is the hash of its content, so it stays cached from one commit to the next.
package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{Names: []string{"hf"}, CanList: true, HasBranches: true, Parse: parseURL, Connect: connect}

const originStart = "hf://datasets/"

var (
	// A revision has its slashes escaped, except in these two forms, which the Hub's own library also takes.
	address = regexp.MustCompile(`^datasets/([\w.-]+/[\w.-]+(?:@(?:refs/convert/[\w.-]+|refs/pr/\d+|[^/?*]+))?)(?:/((?s).*))?$`)

	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

func parseURL(_, rest string) (backend.URL, error) {
	match := address.FindStringSubmatch(rest)
	if match == nil {
		return backend.URL{}, errors.New("an hf:// URL must have the form hf://datasets/owner/name[@revision]/path")
	}
	return backend.URL{Origin: originStart + match[1], Path: "/" + match[2]}, nil
}

func repoAndRevision(u backend.URL) (repo, revision string) {
	repo, revision, _ = strings.Cut(strings.TrimPrefix(u.Origin, originStart), "@")
	if unescaped, err := url.PathUnescape(revision); err == nil {
		revision = unescaped
	}
	return repo, cmp.Or(revision, "main")
}

type client struct {
	transport *http.Transport
	endpoint  *url.URL
	token     func() string

	commits sync.Map // from an Origin to its commit
}

func connect(_ context.Context, options backend.Options) (backend.Backend, error) {
	endpoint, err := httpstore.ParseEndpoint("HF_ENDPOINT", cmp.Or(options.FirstEnv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil {
		return nil, err
	}
	return &client{transport: httpstore.NewTransport(options), endpoint: endpoint, token: tokenFinder(options)}, nil
}

// tokenFinder looks where the Hub's own library does. It reads the saved login at each call, so a new one takes effect.
func tokenFinder(options backend.Options) func() string {
	if options.Anonymous {
		return func() string { return "" }
	}
	token := options.FirstEnv("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
	path := savedLoginPath(options)
	if token != "" || path == "" {
		return func() string { return token }
	}
	if below, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = filepath.Join(options.Getenv("HOME"), below)
	}
	path, _ = filepath.Abs(path) // the daemon leaves its working directory
	return func() string {
		saved, _ := os.ReadFile(path) // without a login, public datasets can still be read
		return strings.TrimSpace(string(saved))
	}
}

// savedLoginPath returns the file that hf auth login writes, or "" if no variable says where that is.
func savedLoginPath(options backend.Options) string {
	for _, place := range []struct{ variable, below string }{
		{"HF_TOKEN_PATH", ""},
		{"HF_HOME", "token"},
		{"XDG_CACHE_HOME", "huggingface/token"},
		{"HOME", ".cache/huggingface/token"},
	} {
		start := options.FirstEnv(place.variable)
		if start != "" {
			return filepath.Join(start, place.below)
		}
	}
	return ""
}

func (c *client) Close() { c.transport.CloseIdleConnections() }

func (c *client) isHub(u *url.URL) bool {
	return u.Scheme == c.endpoint.Scheme && strings.EqualFold(u.Host, c.endpoint.Host)
}

const maxRedirects = 10

// send follows redirects, and gives the token only to the Hub itself. Any status but a success is an error. If stop
// is set, it returns the first redirect that leads away from the Hub. The response's Request is the last one.
func (c *client) send(ctx context.Context, q httpstore.Request, u *url.URL, stop bool) (*http.Response, error) {
	for range maxRedirects {
		request := q.To(ctx, u)
		if c.isHub(u) {
			if token := c.token(); token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
		}
		response, err := c.transport.RoundTrip(request)
		if err != nil {
			return nil, httpstore.TransportError(err)
		}
		if response.StatusCode/100 == 2 {
			return response, nil
		}
		httpstore.ReadError(response)
		next, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil {
			return nil, c.refuse(response, q.Version != nil)
		}
		if stop && (!c.isHub(next) || response.Header.Get("X-Linked-Size") != "") {
			return response, nil
		}
		u = next
	}
	return nil, backend.Permanent(errors.New("the server redirects in a circle"))
}

// refuse takes a response that is no success. workedBefore says that the token has been accepted earlier.
func (c *client) refuse(response *http.Response, workedBefore bool) error {
	const logIn = "log in with hf auth login, or set HF_TOKEN"
	code := response.Header.Get("X-Error-Code")
	var refusal *backend.Refusal
	switch {
	case !c.isHub(response.Request.URL):
		refusal = httpstore.Refuse(response, "", "the address that the Hub has signed is not accepted")
		refusal.Retryable = refusal.Retryable || response.StatusCode == http.StatusForbidden // it may have expired on the way
		return refusal
	case code == "GatedRepo":
		refusal = httpstore.RefuseAs(response, code, nil, "the dataset is gated: accept its terms on its page on the Hub, and "+logIn)
	case code == "RevisionNotFound":
		refusal = httpstore.RefuseAs(response, code, nil, "the dataset has no such branch, tag or commit")
	case code == "RepoNotFound" || response.StatusCode == http.StatusUnauthorized:
		refusal = httpstore.RefuseAs(response, code, nil, "check the dataset's name; if it is private, or the token has expired, "+logIn)
	case response.StatusCode == http.StatusTooManyRequests:
		refusal = httpstore.RefuseAs(response, code, nil, "the Hub limits the rate of requests, and allows more to those who log in")
	default:
		refusal = httpstore.Refuse(response, code, "the token may not read this dataset; "+logIn)
	}
	refusal.Retryable = refusal.Retryable || workedBefore && response.StatusCode == http.StatusUnauthorized // until a new login
	return refusal
}

// getJSON also returns the response, whose body is closed.
func (c *client) getJSON(ctx context.Context, u *url.URL, into any) (*http.Response, error) {
	response, err := c.send(ctx, httpstore.Request{Method: http.MethodGet}, u, false)
	if err != nil {
		return nil, err
	}
	return response, httpstore.ReadDocument(response, json.Unmarshal, into)
}

// Pin gives all URLs of one revision the same commit.
func (c *client) Pin(ctx context.Context, u backend.URL) (backend.URL, error) {
	if u.Query != "" {
		return u, nil
	}
	commit, isKnown := c.commits.Load(u.Origin)
	if !isKnown {
		repo, revision := repoAndRevision(u)
		target := httpstore.Below(c.endpoint, "/api/datasets/"+repo+"/revision/"+url.PathEscape(revision))
		target.RawQuery = "expand=sha" // or it lists every file
		var found struct{ SHA string }
		if _, err := c.getJSON(ctx, target, &found); err != nil { //nolint:bodyclose // it is closed
			return u, err
		}
		if !commitHash.MatchString(found.SHA) {
			return u, backend.Permanent(errors.New("the server does not say which commit the revision is"))
		}
		commit, _ = c.commits.LoadOrStore(u.Origin, found.SHA)
	}
	u.Query = commit.(string)
	return u, nil
}

type treeEntry struct {
	Type, Path, OID string
	Size            int64
	LFS             *struct{ OID string }
}

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)

// List lists the directory that the prefix lies in, since the Hub cannot list by the start of a name. The
// token is the query of the next page.
func (c *client) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	pinned, err := c.Pin(ctx, prefix)
	if err != nil {
		return backend.Page{}, err
	}
	repo, _ := repoAndRevision(prefix)
	dir := prefix.Path[:strings.LastIndexByte(prefix.Path, '/')]
	target := httpstore.Below(c.endpoint, "/api/datasets/"+repo+"/tree/"+pinned.Query+httpstore.EscapePath(dir))
	target.RawQuery = cmp.Or(token, "recursive=true&expand=false")
	var entries []treeEntry
	response, err := c.getJSON(ctx, target, &entries) //nolint:bodyclose // it is closed
	if errors.Is(err, fs.ErrNotExist) && token == "" {
		return backend.Page{}, nil
	}
	if err != nil {
		return backend.Page{}, err
	}
	var page backend.Page
	if link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); link != nil {
		// Only the query is taken, since a mirror's links may lead to the Hub itself.
		_, page.Next, _ = strings.Cut(link[1], "?")
		if page.Next == "" {
			return backend.Page{}, backend.Permanent(errors.New("the server cuts its listing short and gives no way to go on"))
		}
	}
	for _, e := range entries {
		u := prefix
		u.Path = "/" + e.Path
		if e.Type != "file" || !strings.HasPrefix(u.Path, prefix.Path) {
			continue
		}
		hash := e.OID
		if e.LFS != nil {
			hash = strings.Trim(e.LFS.OID, "*") // it is masked for those who may not read the file
		}
		page.Entries = append(page.Entries, backend.Entry{URL: u, Info: backend.Info{Size: e.Size, ETag: httpstore.Quoted(hash)}})
	}
	return page, nil
}
