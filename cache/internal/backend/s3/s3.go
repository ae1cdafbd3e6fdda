// Package s3 is the backend for s3:// URLs. It owns their spelling, credentials, regions and
// listings. The AWS SDK signs and sends each request, and package httpstore interprets the answer.
package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{Names: []string{"s3"}, CanList: true, Parse: parseURL, Connect: connect}

// accessPoint matches the ARN of an access point, which stands for a bucket and may hold slashes.
var accessPoint = regexp.MustCompile(`^arn:[\w-]+:s3[\w-]*:[\w-]*:\d+:(outpost[/:][\w-]+[/:])?accesspoint[/:][\w.-]+`)

// parseURL takes all that follows the bucket as the key, as the AWS command line does.
func parseURL(_, rest string) (backend.URL, error) {
	if arn := accessPoint.FindString(rest); arn != "" && (arn == rest || rest[len(arn)] == '/') {
		return backend.URL{Origin: "s3://" + arn, Path: cmp.Or(rest[len(arn):], "/")}, nil
	}
	bucket, key, _ := strings.Cut(rest, "/")
	if bucket == "" || strings.ContainsAny(bucket, "@:?*") {
		return backend.URL{}, errors.New("an s3:// URL must start with the name of a bucket, or the ARN of an access point")
	}
	return backend.URL{Origin: "s3://" + bucket, Path: "/" + key}, nil
}

func bucketAndKey(u backend.URL) (bucket, key string) {
	return strings.TrimPrefix(u.Origin, "s3://"), u.Path[1:]
}

type client struct {
	sdk         *s3.Client
	transport   *http.Transport
	credentials *renewing // nil if requests are anonymous
	endpoint    string    // empty for AWS itself
	payer       types.RequestPayer

	// These hold what refusals have taught.
	routes    sync.Map     // from a bucket's name to its route, if that is not the usual one
	clockSkew atomic.Int64 // how far the store's clock is ahead
}

func connect(ctx context.Context, options backend.Options) (backend.Backend, error) {
	settings, transport, err := loadSettings(ctx, options)
	if err != nil {
		return nil, err
	}
	httpstore.Tune(transport, options)
	c := &client{transport: transport}
	c.credentials, _ = settings.Credentials.(*renewing)
	if options.RequesterPays {
		c.payer = types.RequestPayerRequester
	}
	c.sdk = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(optional(options.Endpoint), o.BaseEndpoint)
		o.Region = cmp.Or(o.Region, defaultRegion)
		o.UseARNRegion = true
		style := addressingStyle(options)
		// Few other services have a host name for each bucket.
		o.UsePathStyle = style == "path" || o.BaseEndpoint != nil && style != "virtual"
		o.HTTPSignerV4 = skewedSigner{o.HTTPSignerV4, &c.clockSkew}
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired

		// Package retry repeats requests, since the SDK cannot resume a body.
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0

		// Google's front end rewrites Accept-Encoding, so it is set after the request is signed.
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // if it is there
			return nil
		})
		o.HTTPClient = smithyhttp.ClientDoFunc(c.roundTrip)
	})
	c.endpoint = aws.ToString(c.sdk.Options().BaseEndpoint)
	if c.endpoint != "" {
		if _, err := httpstore.ParseEndpoint("the S3 endpoint", c.endpoint); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// roundTrip follows a redirect to an address that is signed already. It leaves any other to be signed anew.
func (c *client) roundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("Accept-Encoding", "identity")
	response, err := c.transport.RoundTrip(request)
	if err != nil || response.StatusCode/100 != 3 {
		return response, err
	}
	next, err := response.Location()
	if err != nil || !strings.Contains(strings.ToLower(next.RawQuery), "signature=") {
		return response, nil
	}
	httpstore.ReadError(response)
	q := httpstore.Request{Method: request.Method, Range: request.Header.Get("Range"), IfMatch: request.Header.Get("If-Match")}
	return c.transport.RoundTrip(q.To(request.Context(), next))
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
		return call(c, bucket, q.Version != nil, func(routed func(*s3.Options)) (*http.Response, error) {
			if q.Method == http.MethodHead {
				out, err := c.sdk.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key, RequestPayer: c.payer}, routed)
				if err != nil {
					return nil, err
				}
				return rawResponse(out.ResultMetadata, http.NoBody), nil
			}
			in := &s3.GetObjectInput{Bucket: &bucket, Key: &key, Range: optional(q.Range), IfMatch: optional(q.IfMatch), RequestPayer: c.payer}
			out, err := c.sdk.GetObject(ctx, in, routed)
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
