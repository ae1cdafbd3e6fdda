package s3

import (
	"context"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// checkFilesEvery is the least time between two looks at the shared files.
const checkFilesEvery = time.Second

// A renewing provides credentials, and loads them again when their files have changed. The SDK reads those only once.
type renewing struct {
	files  files
	reload func(context.Context) (aws.Config, error)

	mu        sync.Mutex
	provider  aws.CredentialsProvider
	fileState string
	checkedAt time.Time

	// A reload that failed is tried again only when the old credentials are refused, since it may wait for a service.
	reloadFailed, wasRefused bool
}

func (r *renewing) Retrieve(ctx context.Context) (aws.Credentials, error) {
	return r.current(ctx).Retrieve(ctx)
}

// current keeps the old provider while the files give no credentials, since they may be half written.
func (r *renewing) current(ctx context.Context) aws.CredentialsProvider {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checkedAt) < checkFilesEvery {
		return r.provider
	}
	state := r.files.state()
	if state != r.fileState || r.reloadFailed && r.wasRefused {
		r.wasRefused = false
		settings, err := r.reload(ctx)
		if err == nil {
			_, err = settings.Credentials.Retrieve(ctx)
		}
		if err == nil {
			r.provider = settings.Credentials
		}
		if ctx.Err() == nil {
			r.fileState = state
			r.reloadFailed = err != nil
		}
	}
	r.checkedAt = time.Now()
	return r.provider
}

// refused drops credentials that have been cached.
func (r *renewing) refused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wasRefused = true
	if cached, ok := r.provider.(*aws.CredentialsCache); ok {
		cached.Invalidate()
	}
}
