package source

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

// ErrOutage reports that faults outlasted the patience of a read.
var ErrOutage = errors.New("gave up")

// A refusal is an answer other than the bytes. It is fs.ErrNotExist or
// fs.ErrPermission where its status means so.
type refusal struct {
	status int
	code   string // S3's name for it
	advice string
	after  time.Duration // the server's Retry-After
	passes bool          // it may pass, whatever its status
}

func refuse(r *http.Response) *refusal {
	e := &refusal{status: r.StatusCode}
	after := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		e.after = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.after = at.Sub(serverTime(r.Header))
	}
	return e
}

// serverTime is when a response was made, by the clock of its other dates.
func serverTime(h http.Header) time.Time {
	if t, err := http.ParseTime(h.Get("Date")); err == nil {
		return t
	}
	return time.Now()
}

func (e *refusal) Error() string {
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

func (e *refusal) Is(target error) bool {
	switch e.status {
	case http.StatusNotFound, http.StatusGone:
		return target == fs.ErrNotExist
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return target == fs.ErrPermission
	}
	return false
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// A lasting error is one that no further attempt can cure.
type lasting struct{ error }

func (e lasting) Unwrap() error { return e.error }

// mayPass reports whether another attempt could succeed.
func mayPass(err error) bool {
	if e, ok := errors.AsType[*refusal](err); ok {
		switch e.status {
		case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
			return true
		case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
			return false
		}
		return e.passes || e.status >= 500
	}
	_, isLasting := errors.AsType[lasting](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return !isLasting && !badCertificate && !errors.Is(err, ErrChanged)
}
