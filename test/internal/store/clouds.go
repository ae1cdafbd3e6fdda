package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// This file lets a store speak enough of the clouds' protocols to list and read. A bucket is a directory at the top.

// A Cloud is one protocol.
type Cloud struct {
	Name string

	// Hook makes the store speak it.
	Hook func(*Store) Hook

	// Env has the variables that lead shardfs to a store, and URL is the address of a path that is at least two deep.
	Env func(*Store) []string
	URL func(path string) string
}

func withStart(start string) func(string) string {
	return func(path string) string { return start + path }
}

// Clouds lists the protocols.
var Clouds = []Cloud{
	{"s3", (*Store).asS3, func(s *Store) []string {
		return []string{"AWS_ENDPOINT_URL=" + s.URL, "AWS_ACCESS_KEY_ID=mock", "AWS_SECRET_ACCESS_KEY=mock"}
	}, withStart("s3://")},
	{"gs", (*Store).asGoogle, func(s *Store) []string { return []string{"STORAGE_EMULATOR_HOST=" + s.URL} }, withStart("gs://")},
	{"az", (*Store).asAzure, func(s *Store) []string {
		return []string{"AZURE_STORAGE_CONNECTION_STRING=AccountName=mock;AccountKey=bW9jaw==;BlobEndpoint=" + s.URL}
	}, withStart("az://")},
	{"hf", func(s *Store) Hook { return NewHub(s).Serve }, func(s *Store) []string { return []string{"HF_ENDPOINT=" + s.URL} },
		withStart("hf://datasets/")},
}

const (
	pageSize = 1000

	// EmptyPart is the name of a directory that stands for an empty part of a key, as in a//b.
	EmptyPart = "_"
)

type object struct {
	key  string
	info os.FileInfo
}

// objects returns the files and directories below dir whose keys start with a prefix, in order.
func objects(dir, prefix string) (all []object) {
	_ = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error { // what cannot be read is not there
		if err != nil || file == dir {
			return nil
		}
		key := strings.ReplaceAll(strings.TrimPrefix(file, dir+"/"), "/"+EmptyPart+"/", "//")
		if entry.IsDir() && !strings.HasPrefix(key, prefix) && !strings.HasPrefix(prefix, strings.TrimSuffix(key, EmptyPart)) {
			return filepath.SkipDir
		}
		if info, err := entry.Info(); err == nil && strings.HasPrefix(key, prefix) {
			all = append(all, object{key, info})
		}
		return nil
	})
	slices.SortFunc(all, func(a, b object) int { return strings.Compare(a.key, b.key) })
	return all
}

func filesOf(all []object) []object {
	return slices.DeleteFunc(all, func(o object) bool { return o.info.IsDir() })
}

// pageOf returns the objects from a token on, and the next token.
func pageOf[T any](all []T, token string) (page []T, next string) {
	first, _ := strconv.Atoi(token) // the first page has none
	page = all[min(first, len(all)):]
	if len(page) > pageSize {
		return page[:pageSize], strconv.Itoa(first + pageSize)
	}
	return page, ""
}

func (s *Store) asS3() Hook {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		query := r.URL.Query()
		if !query.Has("list-type") {
			r.URL.Path = strings.ReplaceAll(r.URL.Path, "//", "/"+EmptyPart+"/")
			serve(w, r)
			return
		}
		page, next := pageOf(filesOf(objects(filepath.Join(s.dir, r.URL.Path), query.Get("prefix"))), query.Get("continuation-token"))
		fmt.Fprintf(w, "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%v</IsTruncated>", next != "")
		for _, o := range page {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag></Contents>", url.QueryEscape(o.key), o.info.Size(), etagOf(o.info))
		}
		fmt.Fprintf(w, "<NextContinuationToken>%s</NextContinuationToken></ListBucketResult>", next)
	}
}

// asAzure is an account with a hierarchical namespace.
func (s *Store) asAzure() Hook {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		query := r.URL.Query()
		if query.Get("comp") != "list" {
			serve(w, r)
			return
		}
		page, next := pageOf(objects(filepath.Join(s.dir, r.URL.Path), query.Get("prefix")), query.Get("marker"))
		fmt.Fprint(w, "<EnumerationResults><Blobs>")
		for _, o := range page {
			kind := "file"
			size := o.info.Size()
			if o.info.IsDir() {
				kind, size = "directory", 0
			}
			fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><Etag>%s</Etag><ResourceType>%s</ResourceType>"+
				"<Content-Length>%d</Content-Length></Properties></Blob>", html.EscapeString(o.key), strings.Trim(etagOf(o.info), `"`), kind, size)
		}
		fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", next)
	}
}

func (s *Store) asGoogle() Hook {
	generationOf := func(info os.FileInfo) string { return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ctim.Nano()) }
	itemOf := func(o object) map[string]string {
		return map[string]string{"name": o.key, "size": fmt.Sprint(o.info.Size()), "generation": generationOf(o.info)}
	}
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		query := r.URL.Query()
		bucket, below, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/storage/v1/b/"), "/o")
		info, err := os.Stat(filepath.Join(s.dir, bucket, below))
		switch {
		case below == "":
			page, next := pageOf(filesOf(objects(filepath.Join(s.dir, bucket), query.Get("prefix"))), query.Get("pageToken"))
			var items []any
			for _, o := range page {
				items = append(items, itemOf(o))
			}
			writeJSON(w, map[string]any{"items": items, "nextPageToken": next})
		case err != nil || info.IsDir():
			http.NotFound(w, r)
		case query.Get("alt") != "media":
			writeJSON(w, itemOf(object{below[1:], info}))
		case cmp.Or(query.Get("ifGenerationMatch"), generationOf(info)) != generationOf(info):
			w.WriteHeader(http.StatusPreconditionFailed)
		default:
			w.Header().Set("X-Goog-Generation", generationOf(info))
			r.URL.Path = "/" + bucket + below
			serve(w, r)
		}
	}
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
