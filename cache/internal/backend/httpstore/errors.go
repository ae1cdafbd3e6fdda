package httpstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"shardfs/cache/internal/backend"
)

// Refuse returns the error for a response that is not a success. code is the store's own
// name for the error, if it has one. advice is shown if the status is about credentials.
func Refuse(r *http.Response, code, advice string) *backend.Refusal {
	return &backend.Refusal{
		Err:        &statusError{status: r.StatusCode, code: code, advice: advice},
		Retryable:  retryableStatus(r.StatusCode),
		RetryAfter: retryAfter(r.Header),
	}
}

func retryableStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	}
	return status >= 500
}

// retryAfter reads Retry-After, which is a number of seconds or a date.
func retryAfter(h http.Header) time.Duration {
	seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 31)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(h.Get("Retry-After"))
	if err == nil {
		return date.Sub(serverTime(h))
	}
	return 0
}

type statusError struct {
	status       int
	code, advice string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("the server answers %d %s", e.status, http.StatusText(e.status))
	if e.code != "" {
		text += " (" + e.code + ")"
	}
	switch {
	case e.Is(fs.ErrNotExist):
		text += "; check the URL"
	case e.Is(fs.ErrPermission) && e.advice != "":
		text += "; " + e.advice
	}
	return text
}

func (e *statusError) Is(target error) bool {
	switch e.status {
	case http.StatusNotFound, http.StatusGone:
		return target == fs.ErrNotExist
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return target == fs.ErrPermission
	}
	return false
}

// HasStatus reports whether err is a refusal with the given status.
func HasStatus(err error, status int) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && e.status == status
}

// TransportError makes an error of net/http fit to be returned by a backend. It is cut where
// it starts to quote a malformed response, which could be an echo of the request's secrets.
func TransportError(err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if badCertificate {
		return backend.Permanent(err)
	}
	before, _, quotes := strings.Cut(err.Error(), `"`)
	if quotes {
		return errors.New(strings.TrimRight(before, ": "))
	}
	return err
}
