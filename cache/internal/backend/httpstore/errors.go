package httpstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"shardfs/cache/internal/backend"
)

// Refuse returns the error for a response that is not a success. code is the store's own
// name for the error, if it has one. advice is shown if the status is about credentials.
func Refuse(r *http.Response, code, advice string) *backend.Refusal {
	switch r.StatusCode {
	case http.StatusNotFound, http.StatusGone:
		return RefuseAs(r, code, fs.ErrNotExist, "check the URL")
	case http.StatusUnauthorized, http.StatusForbidden:
		return RefuseAs(r, code, fs.ErrPermission, advice)
	case http.StatusBadRequest:
		return RefuseAs(r, code, fs.ErrInvalid, "")
	}
	return RefuseAs(r, code, nil, "")
}

// RefuseAs is Refuse for a code that means something else than its status. The error is kind, unless that is nil.
func RefuseAs(r *http.Response, code string, kind error, advice string) *backend.Refusal {
	if !IsPlainWord(code) {
		code = ""
	}
	return &backend.Refusal{
		Err:        &statusError{status: r.StatusCode, code: code, kind: kind, advice: advice},
		Retryable:  retryableStatus(r.StatusCode),
		RetryAfter: retryAfter(r),
	}
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9.-]{1,50}$`)

// IsPlainWord reports whether text from a server looks like a region or an error code. Other text is not trusted.
func IsPlainWord(text string) bool { return plainWord.MatchString(text) }

func retryableStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	}
	return status >= 500
}

// windowLeft finds the seconds in a header such as RateLimit: "resolvers";r=0;t=120.
var windowLeft = regexp.MustCompile(`;\s*t\s*=\s*(\d{1,6})\b`)

// retryAfter reads Retry-After, which is a number of seconds or a date, or else RateLimit.
func retryAfter(r *http.Response) time.Duration {
	h := r.Header
	seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 31)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(h.Get("Retry-After"))
	if err == nil {
		return date.Sub(ServerTime(h))
	}
	// Every answer may have this header, but only a 429 says that the limit has been reached.
	if match := windowLeft.FindStringSubmatch(h.Get("RateLimit")); match != nil && r.StatusCode == http.StatusTooManyRequests {
		left, _ := strconv.Atoi(match[1]) // the pattern allows only numbers that fit
		return time.Duration(left) * time.Second
	}
	return 0
}

type statusError struct {
	status       int
	code, advice string
	kind         error
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("the server answers %d %s", e.status, http.StatusText(e.status))
	if e.code != "" {
		text += " (" + e.code + ")"
	}
	if e.advice != "" {
		text += "; " + e.advice
	}
	return text
}

func (e *statusError) Unwrap() error { return e.kind }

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
