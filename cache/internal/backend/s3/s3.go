// Package s3 is the backend for s3:// URLs. It owns their spelling, credentials, regions and
// listings. The AWS SDK signs and sends each request, and package httpstore interprets the answer.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{Names: []string{"s3"}, CanList: true, Parse: parseURL, Connect: connect}

// parseURL takes all that follows the bucket as the key, as the AWS command line does.
func parseURL(_, rest string) (backend.URL, error) {
	bucket, key, _ := strings.Cut(rest, "/")
	if bucket == "" || strings.ContainsAny(bucket, "@:?*") {
		return backend.URL{}, errors.New("an s3:// URL must start with the name of a bucket")
	}
	return backend.URL{Origin: "s3://" + bucket, Path: "/" + key}, nil
}

func bucketAndKey(u backend.URL) (bucket, key string) {
	return strings.TrimPrefix(u.Origin, "s3://"), u.Path[1:]
}

type client struct {
	sdk       *s3.Client
	transport *http.Transport
	endpoint  string // empty for AWS itself
	region    string // of a bucket, unless regions has another

	regions sync.Map // from a bucket's name to the region that S3 has named for it
}

func connect(ctx context.Context, options backend.Options) (backend.Backend, error) {
	settings, transport, err := loadSettings(ctx, options)
	if err != nil {
		return nil, err
	}
	httpstore.Tune(transport, options)
	sdk := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(optional(options.Endpoint), o.BaseEndpoint)
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // few other services have a host name for each bucket
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired

		// Package retry repeats requests, since the SDK cannot resume a body.
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0

		// Google's front end rewrites Accept-Encoding, so it is set after the request is signed.
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // if it is there
			return nil
		})
		o.HTTPClient = smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
			request.Header.Set("Accept-Encoding", "identity")
			return transport.RoundTrip(request)
		})
	})
	endpoint := sdk.Options().BaseEndpoint
	if endpoint != nil && !isEndpoint(*endpoint) {
		return nil, errors.New("the S3 endpoint must be a URL such as https://s3.example.com")
	}
	return &client{sdk: sdk, transport: transport, endpoint: aws.ToString(endpoint), region: sdk.Options().Region}, nil
}

func isEndpoint(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && u.RawQuery == "" && (u.Scheme == "http" || u.Scheme == "https")
}

// optional returns nil for an empty string, which is how the SDK leaves a field out.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (c *client) Close() { c.transport.CloseIdleConnections() }

func (c *client) Object(u backend.URL) backend.Object {
	bucket, key := bucketAndKey(u)
	id := c.endpoint + " " + u.Origin + u.Path + "?"
	return httpstore.NewObject(id, func(ctx context.Context, q httpstore.Request) (*http.Response, error) {
		return call(c, bucket, q.Version != nil, func(inRegion func(*s3.Options)) (*http.Response, error) {
			if q.Method == http.MethodHead {
				out, err := c.sdk.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key}, inRegion)
				if err != nil {
					return nil, err
				}
				return rawResponse(out.ResultMetadata, http.NoBody), nil
			}
			in := &s3.GetObjectInput{Bucket: &bucket, Key: &key, Range: optional(q.Range), IfMatch: optional(q.IfMatch)}
			out, err := c.sdk.GetObject(ctx, in, inRegion)
			if err != nil {
				return nil, err
			}
			return rawResponse(out.ResultMetadata, out.Body), nil
		})
	})
}

func rawResponse(metadata middleware.Metadata, body io.ReadCloser) *http.Response {
	response := *awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response).Response
	response.Body = body
	return &response
}

func (c *client) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	bucket, start := bucketAndKey(prefix)
	out, err := call(c, bucket, false, func(inRegion func(*s3.Options)) (*s3.ListObjectsV2Output, error) {
		return c.sdk.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
			Bucket: &bucket, Prefix: &start, ContinuationToken: optional(token),
			EncodingType: types.EncodingTypeUrl, // XML cannot hold every key
		}, inRegion)
	})
	if err != nil {
		return backend.Page{}, err
	}
	if out.IsTruncated == nil {
		return backend.Page{}, errors.New("the server's listing does not say whether it is whole")
	}
	var page backend.Page
	for _, object := range out.Contents {
		key := aws.ToString(object.Key)
		if out.EncodingType == types.EncodingTypeUrl {
			key, err = url.QueryUnescape(key)
			if err != nil {
				return backend.Page{}, backend.Permanent(fmt.Errorf("the listing holds a malformed key: %w", err))
			}
		}
		if key == "" || strings.HasSuffix(key, "/") { // consoles mark a folder with such an object
			continue
		}
		page.Entries = append(page.Entries, backend.Entry{
			URL:  backend.URL{Origin: prefix.Origin, Path: "/" + key},
			Info: backend.Info{Size: aws.ToInt64(object.Size), ETag: aws.ToString(object.ETag)},
		})
	}
	if *out.IsTruncated {
		page.Next = aws.ToString(out.NextContinuationToken)
		if page.Next == "" || page.Next == token {
			return backend.Page{}, backend.Permanent(errors.New("the server cuts its listing short and gives no way to go on"))
		}
	}
	return page, nil
}

// plainWord matches a region or an error code. Other text from the server is not trusted.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9-]{1,40}$`)

// call runs an operation, and once more if S3 says that the bucket is in another region.
// workedBefore says that the credentials have been accepted for this object.
func call[T any](c *client, bucket string, workedBefore bool, operation func(inRegion func(*s3.Options)) (T, error)) (T, error) {
	for redirected := false; ; redirected = true {
		region := c.regionOf(bucket)
		result, err := operation(func(o *s3.Options) { o.Region = region })
		if err == nil {
			return result, nil
		}
		answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
		if !ok || answer.Response == nil || answer.Response.StatusCode < 300 {
			return result, unanswered(err)
		}
		actual := answer.Response.Header.Get("X-Amz-Bucket-Region")
		if redirected || actual == region || !plainWord.MatchString(actual) {
			return result, c.refuse(answer, workedBefore)
		}
		c.regions.Store(bucket, actual)
	}
}

func (c *client) regionOf(bucket string) string {
	region, known := c.regions.Load(bucket)
	if known {
		return region.(string)
	}
	return c.region
}

// unanswered translates an error of the SDK that is not a refusal by the server.
func unanswered(err error) error {
	sending, failedToSend := errors.AsType[*smithyhttp.RequestSendError](err)
	if failedToSend {
		return httpstore.TransportError(sending.Err)
	}
	_, invalid := errors.AsType[smithy.InvalidParamsError](err)
	if invalid {
		return backend.Permanent(err)
	}
	return withoutProcessOutput(err)
}

func (c *client) refuse(answer *smithyhttp.ResponseError, workedBefore bool) error {
	var code string
	api, ok := errors.AsType[smithy.APIError](answer)
	if ok && plainWord.MatchString(api.ErrorCode()) {
		code = api.ErrorCode()
	}
	const advice = "check the AWS credentials, or use [Config.Anonymous] for a public bucket"
	refusal := httpstore.Refuse(answer.Response.Response, code, advice)
	switch code {
	case "RequestTimeout":
		refusal.Retryable = true
	case "ExpiredToken", "TokenRefreshRequired", "RequestTimeTooSkewed":
		cached, ok := c.sdk.Options().Credentials.(*aws.CredentialsCache)
		if ok {
			cached.Invalidate()
		}
		refusal.Retryable = refusal.Retryable || workedBefore
	}
	return refusal
}
