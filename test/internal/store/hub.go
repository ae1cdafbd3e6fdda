package store

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Hub makes a store act as the Hugging Face Hub. The dataset owner/name is that directory, and its branch
// main is what that holds whenever it is asked for. Set the fields before the first request.
type Hub struct {
	// Token, if set, gates all datasets.
	Token string

	// Life is how long a signed URL works.
	Life time.Duration

	store *Store

	mu      sync.Mutex
	commits map[string][]hubFile
}

type hubFile struct {
	path, hash string
	size       int64
}

// isLarge reports whether a file is in LFS, and so comes from another host.
func (f hubFile) isLarge() bool { return path.Ext(f.path) != ".json" }

// blob is where in the store a link keeps the file's content.
func (f hubFile) blob() string { return "/.hub/" + f.hash + path.Ext(f.path) }

// NewHub returns a hub, whose Serve is the hook.
func NewHub(s *Store) *Hub { return &Hub{Life: time.Hour, store: s, commits: map[string][]hubFile{}} }

var (
	hubAPI     = regexp.MustCompile(`^/api/datasets/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.*))?)?$`)
	hubResolve = regexp.MustCompile(`^/(datasets|api/resolve-cache/datasets)/([^/]+/[^/]+)(?:/resolve)?/([^/]+)/(.+)$`)
)

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

// Serve is a Hook.
func (h *Hub) Serve(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	mayRead := h.Token == "" || r.Header.Get("Authorization") == "Bearer "+h.Token
	if strings.HasPrefix(r.URL.Path, "/.hub/") {
		h.serveSigned(w, r, serve)
	} else if m := hubAPI.FindStringSubmatch(r.URL.Path); m != nil {
		commit, files := h.find(w, m[1], cmp.Or(m[3], "main"))
		if commit != "" && m[2] == "tree" {
			h.serveTree(w, r, files, m[4], mayRead)
		} else if commit != "" {
			writeJSON(w, map[string]string{"id": m[1], "sha": commit})
		}
	} else if m := hubResolve.FindStringSubmatch(r.URL.Path); m == nil {
		http.NotFound(w, r)
	} else if !mayRead {
		refuse(w, http.StatusUnauthorized, "GatedRepo")
	} else if commit, files := h.find(w, m[2], m[3]); commit != "" {
		w.Header().Set("X-Repo-Commit", commit)
		i, found := slices.BinarySearchFunc(files, m[4], func(f hubFile, name string) int { return strings.Compare(f.path, name) })
		switch {
		case !found:
			refuse(w, http.StatusNotFound, "EntryNotFound")
		case files[i].isLarge():
			h.redirectToSigned(w, r, files[i])
		case m[1] == "datasets":
			w.Header().Set("X-Linked-Etag", `"`+files[i].hash+`"`)
			w.Header().Set("Location", (&url.URL{Path: path.Join("/api/resolve-cache/datasets", m[2], commit, m[4])}).EscapedPath())
			w.WriteHeader(http.StatusTemporaryRedirect)
		default:
			w.Header().Set("ETag", `"`+files[i].hash+`"`)
			r.URL.Path = files[i].blob()
			serve(w, r)
		}
	}
}

// find refuses the request, and returns no commit, if there is no such revision.
func (h *Hub) find(w http.ResponseWriter, repo, revision string) (commit string, files []hubFile) {
	h.mu.Lock()
	defer h.mu.Unlock()
	dir := filepath.Join(h.store.dir, repo)
	if _, err := os.Stat(dir); err != nil {
		refuse(w, http.StatusUnauthorized, "RepoNotFound")
		return "", nil
	}
	if revision == "main" {
		revision = h.commit(dir)
	}
	files, isKnown := h.commits[revision]
	if !isKnown {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return "", nil
	}
	return revision, files
}

func (h *Hub) commit(dir string) string {
	var files []hubFile
	_ = os.MkdirAll(h.store.dir+"/.hub", 0o755) // the links then fail, and so do reads
	for _, o := range filesOf(objects(dir, "")) {
		identity := fmt.Sprint(o.info.Sys().(*syscall.Stat_t).Ino, o.info.Size(), o.info.ModTime().UnixNano())
		f := hubFile{o.key, fmt.Sprintf("%x", sha256.Sum256([]byte(identity))), o.info.Size()}
		_ = os.Link(filepath.Join(dir, o.key), h.store.dir+f.blob()) // it may be there already
		files = append(files, f)
	}
	commit := fmt.Sprintf("%.20x", sha256.Sum256(fmt.Append(nil, files)))
	h.commits[commit] = files
	return commit
}

func (h *Hub) serveTree(w http.ResponseWriter, r *http.Request, files []hubFile, dir string, mayRead bool) {
	entries := []map[string]any{{"type": "directory", "path": path.Join(dir, "empty.tar"), "oid": "0", "size": 0}}
	for _, f := range files {
		if dir != "" && !strings.HasPrefix(f.path, dir+"/") {
			continue
		}
		entry := map[string]any{"type": "file", "path": f.path, "size": f.size, "oid": f.hash}
		if f.isLarge() {
			hash := map[bool]string{true: f.hash, false: strings.Repeat("*", 64)}[mayRead]
			entry["oid"] = f.hash[:40]
			entry["lfs"] = map[string]any{"oid": hash, "size": f.size, "pointerSize": 130}
		}
		entries = append(entries, entry)
	}
	if len(entries) == 1 && dir != "" {
		refuse(w, http.StatusNotFound, "EntryNotFound")
		return
	}
	page, next := pageOf(entries, r.URL.Query().Get("cursor"))
	if next != "" {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%s>; rel="next"`, h.store.URL, r.URL.EscapedPath(), next))
	}
	writeJSON(w, page)
}

// redirectToSigned binds the signature to the request's range, if that has one.
func (h *Hub) redirectToSigned(w http.ResponseWriter, r *http.Request, f hubFile) {
	query := url.Values{"Expires": {fmt.Sprint(time.Now().Add(h.Life).Unix())}, "Signature": {"secret " + r.Header.Get("Range")}}
	w.Header().Set("X-Linked-Etag", `"`+f.hash+`"`)
	w.Header().Set("X-Linked-Size", fmt.Sprint(f.size))
	w.Header().Set("Location", strings.Replace(h.store.URL, "127.0.0.1", "localhost", 1)+f.blob()+"?"+query.Encode())
	w.WriteHeader(http.StatusFound)
}

// serveSigned refuses a token, as a CDN has no business with one.
func (h *Hub) serveSigned(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	query := r.URL.Query()
	expires, _ := strconv.ParseInt(query.Get("Expires"), 10, 64) // without one it has expired
	isSigned := query.Get("Signature") == "secret " || query.Get("Signature") == "secret "+r.Header.Get("Range")
	if !isSigned || time.Now().Unix() > expires || r.Header.Get("Authorization") != "" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	serve(w, r)
}
