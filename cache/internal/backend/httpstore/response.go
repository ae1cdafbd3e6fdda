package httpstore

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"shardfs/cache/internal/backend"
)

var contentRange = regexp.MustCompile(`^bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)

// describe returns what a response says of the whole object, and which bytes its body
// holds. end is negative if it does not say.
func describe(r *http.Response) (info backend.Info, off, end int64, err error) {
	info = backend.Info{
		Size:     r.ContentLength,
		ETag:     r.Header.Get("ETag"),
		Modified: r.Header.Get("Last-Modified"),
		Encoding: strings.TrimPrefix(r.Header.Get("Content-Encoding"), "identity"),
	}
	info.SettlesIn = settlesIn(info, ServerTime(r.Header))
	match := contentRange.FindStringSubmatch(r.Header.Get("Content-Range"))
	if match == nil {
		if r.StatusCode != http.StatusOK {
			err = fmt.Errorf("the server answers %d and does not say which bytes it sends", r.StatusCode)
		}
		return info, 0, info.Size, err
	}
	off, _ = strconv.ParseInt(match[1], 10, 64) // the pattern allows only numbers that fit
	last, _ := strconv.ParseInt(match[2], 10, 64)
	info.Size, err = strconv.ParseInt(match[3], 10, 64)
	if err != nil {
		info.Size = backend.UnknownSize
	}
	if last < off || r.ContentLength >= 0 && r.ContentLength != last+1-off {
		return info, 0, 0, errors.New("the server's Content-Range and Content-Length disagree")
	}
	return info, off, last + 1, nil
}

// ServerTime is when a response was made, by the server's clock if it says.
func ServerTime(h http.Header) time.Time {
	date, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		return time.Now()
	}
	return date
}

// settlesIn returns a second for an object that was written within the current second, if
// its version rests on that date. nginx makes its ETags from the date, in hexadecimal.
func settlesIn(info backend.Info, now time.Time) time.Duration {
	modified, err := http.ParseTime(info.Modified)
	if err != nil || now.Sub(modified).Abs() >= time.Second {
		return 0
	}
	if info.HasStrongETag() && !strings.Contains(info.ETag, strconv.FormatInt(modified.Unix(), 16)) {
		return 0
	}
	return time.Second
}

// CheckVersion makes sure that a response holds bytes of the given version. If it holds
// something other than the object, such as a page about maintenance, the error is retryable.
func CheckVersion(r *http.Response, want backend.Info) error {
	got, _, end, err := describe(r)
	if err != nil {
		return err
	}
	bothTagged := want.ETag != "" && got.ETag != ""
	bothDated := want.Modified != "" && got.Modified != ""
	// Under the same strong ETag, a new date means that the same bytes were uploaded again.
	dateCounts := bothDated && (!bothTagged || !want.HasStrongETag())
	differs := got.Size >= 0 && got.Size != want.Size ||
		bothTagged && bareETag(got.ETag) != bareETag(want.ETag) ||
		dateCounts && got.Modified != want.Modified
	// An answer that was compressed on the way would not have the length of its range.
	mayBeStoredSo := want.Encoding == backend.UnknownEncoding && r.ContentLength >= 0 && got.Size == want.Size
	switch {
	case got.Encoding != strings.TrimPrefix(want.Encoding, backend.UnknownEncoding) && !mayBeStoredSo:
		return errors.New("the server compresses its answer, though it was asked not to")
	case !bothTagged && !bothDated && (want.HasValidator() || end < 0):
		return errors.New("the server's answer does not show that it is of this shard")
	case differs && r.StatusCode == http.StatusOK && strings.HasPrefix(r.Header.Get("Content-Type"), "text/html"):
		return errors.New("the server answers with a web page")
	case differs:
		return backend.ErrChanged
	}
	return nil
}

func bareETag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }
