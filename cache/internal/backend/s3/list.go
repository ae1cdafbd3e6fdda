package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// markerStart begins a token that is the last key so far, for a service that has only the first version of listings.
const markerStart = "\x00"

// A listing is a page of either version.
type listing struct {
	objects     []types.Object
	encoding    types.EncodingType
	isTruncated *bool
	token       *string
}

func (c *client) listPage(ctx context.Context, bucket, start, token string) (listing, error) {
	// XML cannot hold every key, so they are asked for in URL encoding.
	return call(c, bucket, false, func(routed func(*s3.Options)) (listing, error) {
		if marker, isMarker := strings.CutPrefix(token, markerStart); isMarker {
			out, err := c.sdk.ListObjects(ctx, &s3.ListObjectsInput{
				Bucket: &bucket, Prefix: &start, Marker: &marker, EncodingType: types.EncodingTypeUrl, RequestPayer: c.payer,
			}, routed)
			if err != nil {
				return listing{}, err
			}
			return listing{out.Contents, out.EncodingType, out.IsTruncated, nil}, nil
		}
		out, err := c.sdk.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
			Bucket: &bucket, Prefix: &start, ContinuationToken: optional(token), EncodingType: types.EncodingTypeUrl, RequestPayer: c.payer,
		}, routed)
		if err != nil {
			return listing{}, err
		}
		return listing{out.Contents, out.EncodingType, out.IsTruncated, out.NextContinuationToken}, nil
	})
}

func (c *client) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	bucket, wanted := bucketAndKey(prefix)
	start := wanted
	if strings.HasSuffix(bucket, "--x-s3") { // a directory bucket lists only whole directories
		start = start[:strings.LastIndexByte(start, '/')+1]
	}
	found, err := c.listPage(ctx, bucket, start, token)
	if err != nil {
		return backend.Page{}, err
	}
	if found.isTruncated == nil {
		return backend.Page{}, errors.New("the server's listing does not say whether it is whole")
	}
	var page backend.Page
	var key string
	for _, object := range found.objects {
		key = aws.ToString(object.Key)
		if found.encoding == types.EncodingTypeUrl {
			key, err = url.QueryUnescape(key)
			if err != nil {
				return backend.Page{}, backend.Permanent(fmt.Errorf("the listing holds a malformed key: %w", err))
			}
		}
		isFolder := key == "" || strings.HasSuffix(key, "/") // consoles mark one with such an object
		if isFolder || start != wanted && !strings.HasPrefix(key, wanted) {
			continue
		}
		page.Entries = append(page.Entries, backend.Entry{
			URL:  backend.URL{Origin: prefix.Origin, Path: "/" + key},
			Info: backend.Info{Size: aws.ToInt64(object.Size), ETag: httpstore.Quoted(aws.ToString(object.ETag))},
		})
	}
	if !*found.isTruncated {
		return page, nil
	}
	page.Next = cmp.Or(aws.ToString(found.token), markerStart+key)
	if page.Next == markerStart || page.Next == token {
		return backend.Page{}, backend.Permanent(errors.New("the server cuts its listing short and gives no way to go on"))
	}
	return page, nil
}
