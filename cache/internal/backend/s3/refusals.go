package s3

// This file learns from refusals how a bucket is to be reached, and explains the others.

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// A route is how the requests for a bucket differ from the client's settings. The zero route does not.
type route struct {
	region   string
	inHost   bool   // the bucket must be in the host's name
	inPath   bool   // it must be in the path
	redirect string // an endpoint, for one request only
}

func (r route) apply(bucket string, o *s3.Options) {
	o.Region = cmp.Or(r.region, o.Region)
	o.BaseEndpoint = cmp.Or(optional(r.redirect), o.BaseEndpoint)
	o.UsePathStyle = r.inPath || o.UsePathStyle && !r.inHost && !accessPoint.MatchString(bucket)
}

// maxCorrections is how often one call follows what a refusal has taught.
const maxCorrections = 3

// call runs an operation, and again if the refusal shows how it would succeed.
// workedBefore says that the credentials have been accepted earlier.
func call[T any](c *client, bucket string, workedBefore bool, operation func(routed func(*s3.Options)) (T, error)) (T, error) {
	known, _ := c.routes.Load(bucket)
	current, _ := known.(route)
	for corrections := 0; ; corrections++ {
		result, err := operation(func(o *s3.Options) { current.apply(bucket, o) })
		if err == nil {
			if corrections > 0 && current.redirect == "" {
				c.routes.Store(bucket, current)
			}
			return result, nil
		}
		answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
		if !ok || answer.Response == nil || answer.Response.StatusCode < 300 {
			return result, unanswered(err)
		}
		response := answer.Response.Response
		code := codeOf(answer)
		corrected, mayHelp := c.correct(current, bucket, response, code)
		if !mayHelp || corrections == maxCorrections {
			if current.redirect == "" { // a missing key shows that the route is right
				c.routes.Store(bucket, current)
			}
			return result, c.refuse(response, code, workedBefore)
		}
		current = corrected
	}
}

func codeOf(answer error) string {
	if api, ok := errors.AsType[smithy.APIError](answer); ok {
		return api.ErrorCode()
	}
	return ""
}

// correct returns the route that a refusal calls for, and whether another attempt may succeed.
func (c *client) correct(r route, bucket string, response *http.Response, code string) (route, bool) {
	region := response.Header.Get("X-Amz-Bucket-Region")
	next, noLocation := response.Location()
	switch {
	case code == "RequestTimeTooSkewed":
		c.clockSkew.Store(int64(time.Until(httpstore.ServerTime(response.Header))))
	case httpstore.IsPlainWord(region) && region != cmp.Or(r.region, c.sdk.Options().Region):
		r.region = region
	case response.StatusCode == http.StatusTemporaryRedirect && noLocation == nil:
		return r.redirectedTo(next, bucket, response.Request.URL.Scheme)
	case strings.HasPrefix(code, "PathStyle") || code == "SecondLevelDomainForbidden" || code == "VirtualHostDomainRequired":
		wasInHost := r.inHost
		r.inHost = true
		return r, !wasInHost
	default:
		return r, false
	}
	return r, true
}

// regionInHost finds the region in a host name of AWS.
var regionInHost = regexp.MustCompile(`s3[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.amazonaws\.com`)

// redirectedTo follows a 307, which AWS gives for a new bucket, and other services to spread their load.
func (r route) redirectedTo(next *url.URL, bucket, scheme string) (route, bool) {
	host, inHost := strings.CutPrefix(next.Host, bucket+".")
	r.redirect = next.Scheme + "://" + host
	r.inHost = inHost
	r.inPath = !inHost
	if match := regionInHost.FindStringSubmatch(host); match != nil {
		r.region = match[1]
	}
	return r, next.Scheme == scheme || next.Scheme == "https"
}

// A skewedSigner signs by the store's clock.
type skewedSigner struct {
	s3.HTTPSignerV4
	skew *atomic.Int64
}

func (s skewedSigner) SignHTTP(
	ctx context.Context, keys aws.Credentials, r *http.Request, hash, service, region string, _ time.Time, options ...func(*v4.SignerOptions),
) error {
	return s.HTTPSignerV4.SignHTTP(ctx, keys, r, hash, service, region, time.Now().Add(time.Duration(s.skew.Load())), options...)
}

// unanswered translates an error of the SDK that is not a refusal by the server.
func unanswered(err error) error {
	sending, failedToSend := errors.AsType[*smithyhttp.RequestSendError](err)
	if failedToSend {
		return httpstore.TransportError(sending.Err)
	}
	_, invalid := errors.AsType[smithy.InvalidParamsError](err)
	if invalid || strings.Contains(err.Error(), "endpoint rule error") {
		return backend.Permanent(err)
	}
	return withoutProcessOutput(err)
}

const checkCredentials = "check the AWS credentials, or use [Config.Anonymous] for a public bucket"

// notAboutCredentials explains the codes whose status may suggest otherwise.
var notAboutCredentials = map[string]string{
	"InvalidObjectState":    "the object is archived; restore it, as with aws s3api restore-object, and wait until that is done",
	"RequestTimeTooSkewed":  "this machine's clock is wrong; set it",
	"AllAccessDisabled":     "the bucket has been disabled; ask its owner",
	"AccountProblem":        "the account has a problem; ask its provider",
	"PermanentRedirect":     "the bucket is at another endpoint; check the endpoint and AWS_REGION",
	"InvalidBucketName":     "check the bucket's name",
	"KMS.DisabledException": "the key that the object is encrypted with is disabled; ask the bucket's owner",
}

func (c *client) refuse(response *http.Response, code string, workedBefore bool) error {
	if advice, isKnown := notAboutCredentials[code]; isKnown {
		return httpstore.RefuseAs(response, code, nil, advice)
	}
	switch code {
	case "ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidAccessKeyId", "SignatureDoesNotMatch":
		refusal := httpstore.RefuseAs(response, code, fs.ErrPermission, checkCredentials)
		if c.credentials != nil {
			c.credentials.refused()
			refusal.Retryable = refusal.Retryable || workedBefore // until there are new ones
		}
		return refusal
	case "AccessDenied", "Forbidden", "Unauthorized", "":
		advice := checkCredentials
		if c.payer == "" {
			advice += "; one that charges its readers needs [Config.RequesterPays]"
		}
		return httpstore.Refuse(response, code, advice)
	}
	refusal := httpstore.Refuse(response, code, "")
	refusal.Retryable = refusal.Retryable || code == "RequestTimeout"
	return refusal
}
