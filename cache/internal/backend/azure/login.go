package azure

import (
	"context"
	"errors"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// The library's errors are not passed on, since they quote what servers and programs have said.
var errNoLogin = errors.New("no Azure login gives a token; run az login, set AZURE_STORAGE_CONNECTION_STRING, " +
	"AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or use [Config.Anonymous] for a public container")

// newToken looks for a login only when a token is first needed.
func newToken(options backend.Options) *httpstore.Token {
	findLogin := sync.OnceValues(func() (azcore.TokenCredential, error) {
		if options.Env == nil {
			return azidentity.NewDefaultAzureCredential(nil)
		}
		// The other links of the default chain would act with the identity of this process.
		tenant := options.FirstEnv("AZURE_TENANT_ID")
		id := options.FirstEnv("AZURE_CLIENT_ID")
		secret := options.FirstEnv("AZURE_CLIENT_SECRET")
		return azidentity.NewClientSecretCredential(tenant, id, secret, nil)
	})
	return &httpstore.Token{Fetch: func(ctx context.Context) (string, time.Time, error) {
		login, err := findLogin()
		if err != nil {
			return "", time.Time{}, errNoLogin
		}
		token, err := login.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		if err != nil {
			return "", time.Time{}, errNoLogin
		}
		return token.Token, token.ExpiresOn, nil
	}}
}
