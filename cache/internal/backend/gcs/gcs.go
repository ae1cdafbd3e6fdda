// Package gcs is the backend for gs:// URLs, through the JSON API of Google Cloud Storage.
// An object's version is its generation, which stands in for an ETag.
package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{Names: []string{"gs"}, CanList: true, Parse: parseURL, Connect: connect}

var bucketName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`)

func parseURL(_, rest string) (backend.URL, error) {
	bucket, name, _ := strings.Cut(rest, "/")
	if !bucketName.MatchString(bucket) {
		return backend.URL{}, errors.New("a gs:// URL must start with the name of a bucket")
	}
	return backend.URL{Origin: "gs://" + bucket, Path: "/" + name}, nil
}

type client struct {
	transport *http.Transport
	endpoint  *url.URL
	token     *httpstore.Token // nil if requests are anonymous
	project   string           // that pays, if one has been asked to
}

func connect(ctx context.Context, options backend.Options) (backend.Backend, error) {
	emulator := options.FirstEnv("STORAGE_EMULATOR_HOST")
	if emulator != "" && !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	endpoint, err := httpstore.ParseEndpoint("STORAGE_EMULATOR_HOST", cmp.Or(emulator, "https://storage.googleapis.com"))
	if err != nil {
		return nil, err
	}
	c := &client{transport: httpstore.NewTransport(options), endpoint: endpoint}
	if emulator != "" { // as with Google's libraries, it gets no credentials
		options.Anonymous = true
	}
	if err := c.logIn(ctx, options); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) Close() { c.transport.CloseIdleConnections() }

// get asks for a path below the objects of a bucket. Any status but a success is an error.
func (c *client) get(ctx context.Context, q httpstore.Request, u backend.URL, below string, query url.Values) (*http.Response, error) {
	target := httpstore.Below(c.endpoint, "/storage/v1/b/"+strings.TrimPrefix(u.Origin, "gs://")+"/o"+below)
	if c.project != "" {
		query.Set("userProject", c.project)
	}
	target.RawQuery = query.Encode()
	request := q.To(ctx, target)
	// Otherwise an object that is stored with this encoding is decompressed, and comes without ranges.
	request.Header.Set("Accept-Encoding", "gzip")
	if c.token != nil {
		token, err := c.token.Get(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, httpstore.TransportError(err)
	}
	if response.StatusCode/100 != 2 {
		return nil, c.refuse(response, q.Version != nil)
	}
	return response, nil
}

// refuse takes a response that is no success. workedBefore says that the credentials have been accepted earlier.
func (c *client) refuse(response *http.Response, workedBefore bool) error {
	text := strings.ToLower(string(httpstore.ReadError(response)))
	switch {
	case strings.Contains(text, "requester pays") || strings.Contains(text, "userprojectmissing"):
		return httpstore.RefuseAs(response, "", nil, "the bucket charges its readers; to accept that, give [Config.RequesterPays]")
	case strings.Contains(text, "userprojectinvalid") || strings.Contains(text, "serviceusage.services.use"):
		return httpstore.RefuseAs(response, "", nil, "the project that is to pay cannot be charged; name another in GOOGLE_CLOUD_PROJECT")
	case strings.Contains(text, "accountdisabled"):
		return httpstore.RefuseAs(response, "accountDisabled", nil, "the project's billing account is disabled; ask the bucket's owner")
	case strings.Contains(text, "vpcservicecontrols"):
		return httpstore.RefuseAs(response, "", nil, "a service perimeter keeps this machine out; ask the bucket's owner")
	}
	refusal := httpstore.Refuse(response, "", "log in with gcloud auth application-default login, as someone who may list and read the bucket")
	if response.StatusCode == http.StatusUnauthorized && c.token != nil {
		c.token.Refused()
		refusal.Retryable = workedBefore
	}
	return refusal
}

// An item is what the API says of an object.
type item struct {
	Name            string
	Size            json.Number
	Generation      json.Number
	ContentEncoding string
}

const itemFields = "name,size,generation,contentEncoding"

func (i item) info() (backend.Info, error) {
	size, err := cmp.Or(i.Size, "0").Int64()
	if err != nil || size < 0 || i.Generation == "" {
		return backend.Info{}, backend.Permanent(errors.New("the server does not give an object's size and generation"))
	}
	return backend.Info{Size: size, ETag: httpstore.Quoted(i.Generation.String()), Encoding: strings.TrimPrefix(i.ContentEncoding, "identity")}, nil
}

func (c *client) getJSON(ctx context.Context, u backend.URL, below string, query url.Values, into any) error {
	response, err := c.get(ctx, httpstore.Request{Method: http.MethodGet}, u, below, query) //nolint:bodyclose // ReadDocument does
	if err != nil {
		return err
	}
	return httpstore.ReadDocument(response, json.Unmarshal, into)
}

func (c *client) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	query := url.Values{"prefix": {prefix.Path[1:]}, "fields": {"nextPageToken,items(" + itemFields + ")"}}
	if token != "" {
		query.Set("pageToken", token)
	}
	var listing struct {
		Items         []item
		NextPageToken string
	}
	if err := c.getJSON(ctx, prefix, "", query, &listing); err != nil {
		return backend.Page{}, err
	}
	page := backend.Page{Next: listing.NextPageToken}
	for _, i := range listing.Items {
		if strings.HasSuffix(i.Name, "/") { // the console marks a folder with such an object
			continue
		}
		info, err := i.info()
		if err != nil {
			return backend.Page{}, err
		}
		page.Entries = append(page.Entries, backend.Entry{URL: backend.URL{Origin: prefix.Origin, Path: "/" + i.Name}, Info: info})
	}
	return page, nil
}

// An object leaves reading to package httpstore. The API has no HEAD, so Stat is its own.
type object struct {
	backend.Object
	client *client
	url    backend.URL
}

func (c *client) Object(u backend.URL) backend.Object {
	o := &object{client: c, url: u}
	o.Object = httpstore.NewObject(c.endpoint.Host+" "+u.Origin+u.Path, o.send)
	return o
}

func (o *object) below() string { return "/" + url.PathEscape(o.url.Path[1:]) }

func (o *object) Stat(ctx context.Context) (backend.Info, error) {
	var i item
	if err := o.client.getJSON(ctx, o.url, o.below(), url.Values{"fields": {itemFields}}, &i); err != nil {
		return backend.Info{}, err
	}
	return i.info()
}

// send translates between ETags and generations.
func (o *object) send(ctx context.Context, q httpstore.Request) (*http.Response, error) {
	query := url.Values{"alt": {"media"}}
	if q.IfMatch != "" {
		query.Set("ifGenerationMatch", strings.Trim(q.IfMatch, `"`))
		q.IfMatch = ""
	}
	response, err := o.client.get(ctx, q, o.url, o.below(), query)
	if err != nil {
		return nil, err
	}
	response.Header.Set("ETag", httpstore.Quoted(response.Header.Get("X-Goog-Generation")))
	return response, nil
}
