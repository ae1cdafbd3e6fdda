// Package azure is the backend for az:// and abfss:// URLs, through the Blob API of Azure Storage, which
// also serves accounts with a hierarchical namespace. It uses Microsoft's library for logging in, but not
// the one for blobs, which would add several megabytes to the binary for three requests.
package azure

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{Names: []string{"az", "abfss", "abfs"}, CanList: true, Parse: parseURL, Connect: connect}

const apiVersion = "2023-11-03"

var (
	// authority is a container, and perhaps @ and an account or its host.
	authority = regexp.MustCompile(`^[$a-z0-9][a-z0-9-]*(@[a-z0-9]+(\.[a-z0-9.-]+)?)?$`)

	// signature tells a SAS from the ? of a glob.
	signature = regexp.MustCompile(`\?((?:[^?/&]*=[^?&]*&)*sig=[^?]*)$`)

	// straySignature finds a SAS that has been joined to the path in another way.
	straySignature = regexp.MustCompile(`(?i)(&|%26|\?|%3f)sig(=|%3d)`)
)

func parseURL(scheme, rest string) (backend.URL, error) {
	var sas string
	if match := signature.FindStringSubmatch(rest); match != nil {
		rest = strings.TrimSuffix(rest, match[0])
		sas = match[1]
	}
	if straySignature.MatchString(rest) {
		return backend.URL{}, fmt.Errorf("an %s:// URL has a SAS in its path; put a ? before the SAS", scheme)
	}
	start, name, _ := strings.Cut(rest, "/")
	if !authority.MatchString(start) {
		return backend.URL{}, fmt.Errorf("an %s:// URL must start with a container, or with container@account.dfs.core.windows.net", scheme)
	}
	return backend.URL{Origin: scheme + "://" + start, Path: "/" + name, Query: sas}, nil
}

type client struct {
	transport *http.Transport
	settings  settings
	token     *httpstore.Token
	anonymous bool
}

func connect(_ context.Context, options backend.Options) (backend.Backend, error) {
	settings, err := readSettings(options)
	if err != nil {
		return nil, err
	}
	return &client{transport: httpstore.NewTransport(options), settings: settings, token: newToken(options), anonymous: options.Anonymous}, nil
}

func (c *client) Close() { c.transport.CloseIdleConnections() }

// send makes a request for the container of u, or with a path for a blob. Any status but a success is an error.
func (c *client) send(ctx context.Context, q httpstore.Request, u backend.URL, blobPath string, query url.Values) (*http.Response, error) {
	account, container, err := c.settings.accountOf(u)
	if err != nil {
		return nil, backend.Permanent(err)
	}
	target := httpstore.Below(account.endpoint, httpstore.EscapePath("/"+container+blobPath))
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	request := q.To(ctx, target)
	request.Header.Set("X-Ms-Version", apiVersion)
	sas := cmp.Or(u.Query, account.sas)
	switch {
	case c.anonymous && u.Query == "":
	case u.Query == "" && account.key != nil:
		account.sign(request, time.Now())
	case sas != "":
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+sas, "&")
	default:
		if err := c.addToken(request); err != nil {
			return nil, err
		}
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, httpstore.TransportError(err)
	}
	if response.StatusCode/100 != 2 {
		return nil, c.refuse(request, response, q.Version != nil)
	}
	return response, nil
}

func (c *client) addToken(request *http.Request) error {
	if request.URL.Scheme != "https" {
		return backend.Permanent(errors.New("an endpoint without https gets no token; give an account key or a SAS, or use [Config.Anonymous]"))
	}
	token, err := c.token.Get(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return err
}

// refuse takes a response that is no success. workedBefore says that the credentials have been accepted earlier.
func (c *client) refuse(request *http.Request, response *http.Response, workedBefore bool) error {
	httpstore.ReadError(response)
	code := response.Header.Get("X-Ms-Error-Code")
	switch code {
	case "BlobArchived", "BlobBeingRehydrated":
		return httpstore.RefuseAs(response, code, nil, "the blob is in the archive tier; move it to another, and wait until that is done")
	case "AccountIsDisabled", "ContainerDisabled":
		return httpstore.RefuseAs(response, code, nil, "ask the account's owner")
	case "AuthorizationFailure":
		return httpstore.RefuseAs(response, code, fs.ErrPermission, "check the account's firewall, and what the SAS allows if there is one")
	case "AuthorizationPermissionMismatch":
		return httpstore.RefuseAs(response, code, fs.ErrPermission, "a login needs the role Storage Blob Data Reader, and a SAS must allow reading and listing")
	}
	refusal := httpstore.Refuse(response, code, "run az login, or check the account key and the clock, or whether the SAS has expired")
	if response.StatusCode == http.StatusUnauthorized && strings.HasPrefix(request.Header.Get("Authorization"), "Bearer ") {
		c.token.Refused()
		refusal.Retryable = workedBefore
	}
	return refusal
}

func (c *client) Object(u backend.URL) backend.Object {
	id := u.Origin + u.Path
	if account, container, err := c.settings.accountOf(u); err == nil { // else every request fails
		id = account.endpoint.String() + "/" + container + u.Path + " azure"
	}
	return httpstore.NewObject(id, func(ctx context.Context, q httpstore.Request) (*http.Response, error) {
		response, err := c.send(ctx, q, u, u.Path, nil)
		if err == nil && isTrue(response.Header.Get("X-Ms-Meta-Hdi_isfolder")) {
			response.Body.Close()
			return nil, &backend.Refusal{Err: fmt.Errorf("it is a directory: %w", fs.ErrNotExist)}
		}
		return response, err
	})
}

func isTrue(text string) bool { return strings.EqualFold(text, "true") }

type listing struct {
	XMLName    xml.Name `xml:"EnumerationResults"`
	Blobs      []blob   `xml:"Blobs>Blob"`
	NextMarker string
}

type blob struct {
	Name struct {
		Text    string `xml:",chardata"`
		Encoded bool   `xml:",attr"` // XML cannot hold every name
	}
	Size int64  `xml:"Properties>Content-Length"`
	ETag string `xml:"Properties>Etag"`

	// In a hierarchical namespace, each directory is listed as an empty blob with these.
	ResourceType string `xml:"Properties>ResourceType"`
	IsFolder     string `xml:"Metadata>hdi_isfolder"`
}

func (c *client) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "include": {"metadata"}}
	for name, value := range map[string]string{"prefix": prefix.Path[1:], "marker": token} {
		if value != "" {
			query.Set(name, value)
		}
	}
	response, err := c.send(ctx, httpstore.Request{Method: http.MethodGet}, prefix, "", query) //nolint:bodyclose // ReadDocument does
	if err != nil {
		return backend.Page{}, err
	}
	var found listing
	if err := httpstore.ReadDocument(response, xml.Unmarshal, &found); err != nil {
		return backend.Page{}, err
	}
	page := backend.Page{Next: found.NextMarker}
	for _, b := range found.Blobs {
		name := b.Name.Text
		if b.Name.Encoded {
			name, err = url.PathUnescape(name)
			if err != nil {
				return backend.Page{}, backend.Permanent(errors.New("the listing holds a malformed name"))
			}
		}
		if b.ResourceType == "directory" || isTrue(b.IsFolder) || strings.HasSuffix(name, "/") {
			continue
		}
		u := prefix
		u.Path = "/" + name
		page.Entries = append(page.Entries, backend.Entry{URL: u, Info: backend.Info{Size: b.Size, ETag: httpstore.Quoted(b.ETag)}})
	}
	return page, nil
}
