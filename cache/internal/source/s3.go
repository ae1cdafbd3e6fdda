package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// An s3Service reads AWS's settings when the first s3:// location needs them.
// The SDK signs and sends, and does not retry: it cannot resume a body.
type s3Service struct {
	cfg  Config
	tune func(*http.Transport)

	mu        sync.Mutex
	client    *s3.Client
	transport *http.Transport
	err       error
	buckets   map[string]*bucket
}

func newS3Service(cfg Config, tune func(*http.Transport)) *s3Service {
	return &s3Service{cfg: cfg, tune: tune, buckets: map[string]*bucket{}}
}

func (s *s3Service) connect(ctx context.Context) error {
	options := []func(*config.LoadOptions) error{config.WithLogger(logging.Nop{}), config.WithHTTPClient(awshttp.NewBuildableClient())}
	if s.cfg.Anonymous {
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return fmt.Errorf("cannot load the AWS settings: %w", err)
	}
	if !s.cfg.Anonymous {
		if _, err := settings.Credentials.Retrieve(ctx); err != nil {
			return fmt.Errorf("there are no AWS credentials (%w); set AWS_PROFILE or AWS_ACCESS_KEY_ID, "+
				"or use [Config.Anonymous] for a public bucket", withoutOutput(err))
		}
	}
	s.transport = settings.HTTPClient.(*awshttp.BuildableClient).GetTransport() // it has the user's certificates
	s.tune(s.transport)
	s.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		if s.cfg.Endpoint != "" {
			o.BaseEndpoint = &s.cfg.Endpoint
		}
		if o.Region == "" {
			o.Region = "us-east-1"
		}
		// Google's front end rewrites Accept-Encoding, so it is set after the request is signed.
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // if it is there
			return nil
		})
		o.HTTPClient = smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
			request.Header.Set("Accept-Encoding", "identity")
			return s.transport.RoundTrip(request)
		})
		o.UsePathStyle = o.BaseEndpoint != nil // few other services have a host name for each bucket
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	if endpoint := s.client.Options().BaseEndpoint; endpoint != nil {
		if u, err := url.Parse(*endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
			return errors.New("the S3 endpoint must be a URL such as https://s3.example.com")
		}
	}
	return nil
}

// withoutOutput hides an error that quotes what a credential process printed.
func withoutOutput(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("the profile's credential_process failed")
	}
	return err
}

func (s *s3Service) close() {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
}

type bucket struct {
	client   *s3.Client
	name     string
	endpoint string
	region   atomic.Value // a string
}

func (s *s3Service) bucket(ctx context.Context, l Location) (*bucket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil && s.err == nil {
		s.err = s.connect(ctx)
	}
	if s.err != nil {
		return nil, s.err
	}
	name, _ := l.bucketAndKey()
	if s.buckets[name] == nil {
		options := s.client.Options()
		s.buckets[name] = &bucket{client: s.client, name: name, endpoint: aws.ToString(options.BaseEndpoint)}
		s.buckets[name].region.Store(options.Region)
	}
	return s.buckets[name], nil
}

var s3Word = regexp.MustCompile(`^[A-Za-z0-9-]{1,40}$`)

// call runs an operation, and again if S3 says that the bucket is in another region.
func (b *bucket) call(opened bool, operation func(inRegion func(*s3.Options)) error) error {
	for moved := false; ; moved = true {
		region := b.region.Load().(string)
		err := operation(func(o *s3.Options) { o.Region = region })
		if err == nil {
			return nil
		}
		answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
		if !ok || answer.Response == nil || answer.Response.StatusCode < 300 {
			return unanswered(err)
		}
		if actual := answer.Response.Header.Get("X-Amz-Bucket-Region"); s3Word.MatchString(actual) && actual != region && !moved {
			b.region.Store(actual)
			continue
		}
		return b.refuse(answer, opened)
	}
}

func unanswered(err error) error {
	if sending, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return withoutServerText(sending.Err)
	}
	if _, ok := errors.AsType[smithy.InvalidParamsError](err); ok {
		return lasting{err}
	}
	return withoutOutput(err)
}

func (b *bucket) refuse(answer *smithyhttp.ResponseError, opened bool) *refusal {
	e := refuse(answer.Response.Response)
	e.advice = "check the AWS credentials, or use [Config.Anonymous] for a public bucket"
	if api, ok := errors.AsType[smithy.APIError](answer); ok && s3Word.MatchString(api.ErrorCode()) {
		e.code = api.ErrorCode()
	}
	switch e.code {
	case "RequestTimeout":
		e.passes = true
	case "ExpiredToken", "TokenRefreshRequired", "RequestTimeTooSkewed":
		if cached, ok := b.client.Options().Credentials.(*aws.CredentialsCache); ok {
			cached.Invalidate()
		}
		e.passes = opened
	}
	return e
}

func (b *bucket) requester(l Location) func(context.Context, query) (*http.Response, error) {
	_, key := l.bucketAndKey()
	optional := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	return func(ctx context.Context, q query) (response *http.Response, err error) {
		keep := func(metadata middleware.Metadata, body io.ReadCloser) {
			raw := *awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response).Response
			raw.Body, response = body, &raw
		}
		err = b.call(q.opened, func(inRegion func(*s3.Options)) error {
			if q.method == http.MethodHead {
				out, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key}, inRegion)
				if err == nil {
					keep(out.ResultMetadata, http.NoBody)
				}
				return err
			}
			out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: optional(q.bytes), IfMatch: optional(q.ifMatch)}, inRegion)
			if err == nil {
				keep(out.ResultMetadata, out.Body)
			}
			return err
		})
		return response, err
	}
}

func (b *bucket) list(ctx context.Context, h *host, prefix Location) (found []Location, err error) {
	_, start := prefix.bucketAndKey()
	for token := (*string)(nil); ; {
		// XML cannot hold every key, so they are asked for escaped.
		in := s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &start, ContinuationToken: token, EncodingType: types.EncodingTypeUrl}
		page, err := ask(ctx, h, func(ctx context.Context) (page *s3.ListObjectsV2Output, err error) {
			err = b.call(false, func(inRegion func(*s3.Options)) error {
				page, err = b.client.ListObjectsV2(ctx, new(in), inRegion)
				return err
			})
			if err == nil && page.IsTruncated == nil {
				err = errors.New("the server's listing does not say whether it is whole")
			}
			return page, err
		})
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := aws.ToString(object.Key)
			if page.EncodingType == types.EncodingTypeUrl {
				if key, err = url.QueryUnescape(key); err != nil {
					return nil, fmt.Errorf("the listing holds a malformed key: %w", err)
				}
			}
			if key != "" && key[len(key)-1] != '/' { // consoles mark a folder with such an object
				found = append(found, Location{origin: prefix.origin, raw: "/" + key})
			}
		}
		if !*page.IsTruncated {
			return found, nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(token) {
			return nil, errors.New("the server cuts its listing short and gives no way to go on")
		}
		token = page.NextContinuationToken
	}
}
