package source

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A stamp is what a response says of the whole object.
type stamp struct {
	size           int64 // negative if it does not say
	etag, modified string
	encoding       string
	date           time.Time
}

var contentRange = regexp.MustCompile(`^bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)

// describe returns a response's stamp, and which bytes its body holds.
func describe(r *http.Response) (s stamp, off, end int64, err error) {
	s = stamp{
		size: r.ContentLength, etag: r.Header.Get("ETag"), modified: r.Header.Get("Last-Modified"),
		encoding: strings.TrimPrefix(r.Header.Get("Content-Encoding"), "identity"), date: serverTime(r.Header),
	}
	m := contentRange.FindStringSubmatch(r.Header.Get("Content-Range"))
	if m == nil {
		if r.StatusCode != http.StatusOK {
			err = fmt.Errorf("the server answers %d and does not say which bytes it sends", r.StatusCode)
		}
		return s, 0, s.size, err
	}
	off, _ = strconv.ParseInt(m[1], 10, 64) // the pattern allows only numbers that fit
	last, _ := strconv.ParseInt(m[2], 10, 64)
	if s.size, err = strconv.ParseInt(m[3], 10, 64); err != nil {
		s.size = -1
	}
	if last < off || r.ContentLength >= 0 && r.ContentLength != last+1-off {
		return s, 0, 0, errors.New("the server's Content-Range and Content-Length disagree")
	}
	return s, off, last + 1, nil
}

func (s stamp) isVersioned() bool { return s.etag != "" || s.modified != "" }
func (s stamp) isStrong() bool    { return s.etag != "" && !strings.HasPrefix(s.etag, "W/") }

// settlesIn returns how long a further write could still leave the stamp as it
// is. Dates count whole seconds, and nginx makes its ETag from one.
func (s stamp) settlesIn() time.Duration {
	modified, err := http.ParseTime(s.modified)
	if err != nil || s.isStrong() && !strings.Contains(s.etag, strconv.FormatInt(modified.Unix(), 16)) || s.date.Sub(modified).Abs() >= time.Second {
		return 0
	}
	return time.Second
}

// vouch makes sure that a response holds bytes of the version that was opened.
// One that holds something else, such as a page about maintenance, may pass.
func (s stamp) vouch(r *http.Response) error {
	now, _, end, err := describe(r)
	if err != nil {
		return err
	}
	tag := func(s stamp) string { return strings.Trim(strings.TrimPrefix(s.etag, "W/"), `"`) }
	tagged, dated := s.etag != "" && now.etag != "", s.modified != "" && now.modified != ""
	differs := now.size >= 0 && now.size != s.size || tagged && tag(now) != tag(s) || dated && now.modified != s.modified && (!tagged || !s.isStrong())
	switch {
	case now.encoding != s.encoding:
		return errors.New("the server compresses its answer, though it was asked not to")
	case !tagged && !dated && (s.isVersioned() || end < 0):
		return errors.New("the server's answer does not show that it is of this shard")
	case differs && r.StatusCode == http.StatusOK && strings.HasPrefix(r.Header.Get("Content-Type"), "text/html"):
		return errors.New("the server answers with a web page")
	case differs:
		return ErrChanged
	}
	return nil
}
