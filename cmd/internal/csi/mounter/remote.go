package mounter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"shardfs/cmd/internal/csi/volume"
)

// The protocol is a POST of a request to /mount, /unmount or /ping, which is answered by a reply.
// A mounter runs on through upgrades of the plugin, so neither may lose or rename a field.
type (
	request struct {
		ID   string
		Spec volume.Spec
	}
	reply struct {
		Error      string      `json:",omitempty"`
		StartError *StartError `json:",omitempty"`
	}
)

// Handler serves a Mounter to a Client. Only root may be able to reach it.
func Handler(m Mounter) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST /mount", call(func(ctx context.Context, r request) error { return m.Mount(ctx, r.ID, r.Spec) }))
	routes.Handle("POST /unmount", call(func(ctx context.Context, r request) error { return m.Unmount(ctx, r.ID) }))
	routes.Handle("POST /ping", call(func(ctx context.Context, _ request) error { return m.Ping(ctx) }))
	return routes
}

type call func(context.Context, request) error

func (c call) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in request
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields() // a newer plugin's field may be a restriction
	err := decoder.Decode(&in)
	if err == nil {
		err = c(r.Context(), in)
	}
	var out reply
	if err != nil {
		out.Error = err.Error()
		out.StartError, _ = errors.AsType[*StartError](err)
	}
	_ = json.NewEncoder(w).Encode(out) // the client may have gone
}

// A Client is a Mounter that asks a Handler on a Unix socket.
type Client struct{ http http.Client }

// NewClient makes no connection.
func NewClient(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &Client{http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Mount implements Mounter.
func (c *Client) Mount(ctx context.Context, id string, spec volume.Spec) error {
	return c.post(ctx, "mount", request{ID: id, Spec: spec})
}

// Unmount implements Mounter.
func (c *Client) Unmount(ctx context.Context, id string) error {
	return c.post(ctx, "unmount", request{ID: id})
}

// Ping implements Mounter.
func (c *Client) Ping(ctx context.Context) error { return c.post(ctx, "ping", request{}) }

func (c *Client) post(ctx context.Context, verb string, in request) error {
	out, err := c.exchange(ctx, verb, in)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	case out.StartError != nil:
		return out.StartError
	case out.Error != "":
		return errors.New(out.Error)
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, verb string, in request) (out reply, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://mounter/"+verb, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	response, err := c.http.Do(post)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&out)
	return out, err
}
