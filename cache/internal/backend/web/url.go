package web

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"shardfs/cache/internal/backend"
)

func parseURL(scheme, rest string) (backend.URL, error) {
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Hostname() == "" { // err would quote the secrets
		return backend.URL{}, fmt.Errorf("an %s:// URL is malformed; check its host, its port and its %% escapes", scheme)
	}
	return backend.URL{
		Origin: scheme + "://" + strings.ToLower(u.Host),
		Path:   "/" + strings.TrimPrefix(u.EscapedPath(), "/"),
		Query:  strings.ReplaceAll(u.RawQuery, " ", "%20"),
		User:   u.User.String(),
	}, nil
}

func escape(name string) string { return (&url.URL{Path: name}).EscapedPath() }

func unescape(path string) string {
	name, _ := url.PathUnescape(path) // it came from parseURL or escape
	return name
}

// requestURL puts together what parseURL took apart.
func requestURL(u backend.URL) *url.URL {
	origin := u.Origin
	if u.User != "" {
		origin = strings.Replace(origin, "://", "://"+u.User+"@", 1)
	}
	whole, _ := url.Parse(origin + u.Path) // it has been parsed before
	whole.RawQuery = u.Query
	return whole
}

// objectID includes the query, which may choose the object, but not the parameters of a signature.
func objectID(u backend.URL) string {
	params := strings.Split(u.Query, "&")
	if slices.ContainsFunc(params, isSignature) {
		params = slices.DeleteFunc(params, isAddedBySigning)
	}
	return u.Origin + u.Path + "?" + strings.Join(params, "&")
}

func paramName(param string) string {
	name, _, _ := strings.Cut(strings.ToLower(param), "=")
	return name
}

func isSignature(param string) bool {
	name := paramName(param)
	return name == "sig" || strings.HasSuffix(name, "signature")
}

// signingParams lists what S3, CloudFront, Google and Azure add to a URL when they
// sign it, besides the parameters that start with x-amz- and x-goog-.
var signingParams = strings.Fields(`signature expires awsaccesskeyid googleaccessid policy key-pair-id
	sig se st sp sv sr ss srt spr sip si skoid sktid skt ske sks skv`)

func isAddedBySigning(param string) bool {
	name := paramName(param)
	return slices.Contains(signingParams, name) || strings.HasPrefix(name, "x-amz-") || strings.HasPrefix(name, "x-goog-")
}
