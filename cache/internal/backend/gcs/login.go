package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
)

// logIn finds the credentials, and the project that is to pay.
func (c *client) logIn(ctx context.Context, options backend.Options) error {
	project := options.FirstEnv("GOOGLE_CLOUD_QUOTA_PROJECT", "GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
	if !options.Anonymous {
		find := credentialFinder(options)
		found, err := find()
		if err != nil {
			return err
		}
		if project == "" && options.RequesterPays {
			quota, _ := found.QuotaProjectID(ctx) // that there is none is reported below
			own, _ := found.ProjectID(ctx)
			project = cmp.Or(quota, own)
		}
		c.token = &httpstore.Token{Fetch: func(ctx context.Context) (string, time.Time, error) { return fetchToken(ctx, find) }}
	}
	if options.RequesterPays {
		if project == "" {
			return errors.New("[Config.RequesterPays] needs a project to charge; name it in GOOGLE_CLOUD_PROJECT")
		}
		c.project = project
	}
	return nil
}

var errNoCredentials = errors.New("there are no Google credentials; run gcloud auth application-default login, " +
	"set GOOGLE_APPLICATION_CREDENTIALS, or use [Config.Anonymous] for a public bucket")

// keyVariable holds the content of a key file. It is looked for in Env alone.
const keyVariable = "GOOGLE_CREDENTIALS_JSON"

// credentialFinder returns a function that finds Application Default Credentials. It reads their file at
// each call, since that may be replaced under a mount.
func credentialFinder(options backend.Options) func() (*auth.Credentials, error) {
	path := options.FirstEnv("GOOGLE_APPLICATION_CREDENTIALS")
	if path != "" {
		path, _ = filepath.Abs(path) // the daemon leaves its working directory
	}
	return func() (*auth.Credentials, error) {
		detect := &credentials.DetectOptions{
			Scopes: []string{"https://www.googleapis.com/auth/devstorage.read_only"},
			Logger: slog.New(slog.DiscardHandler),
		}
		switch {
		case path != "":
			return readCredentials(path, options.Env == nil, detect)
		case options.Env[keyVariable] != "":
			return parseCredentials(keyVariable, []byte(options.Env[keyVariable]), false, detect)
		case options.Env != nil:
			return nil, errNoCredentials
		}
		found, err := credentials.DetectDefault(detect)
		if err != nil {
			return nil, errNoCredentials
		}
		return found, nil
	}
}

func readCredentials(path string, mayActAsProcess bool, detect *credentials.DetectOptions) (*auth.Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %w", err)
	}
	return parseCredentials(path+", which GOOGLE_APPLICATION_CREDENTIALS names,", data, mayActAsProcess, detect)
}

// parseCredentials accepts only keys unless mayActAsProcess is set. The other kinds of file can
// have a program run, or take the identity of the machine.
func parseCredentials(name string, data []byte, mayActAsProcess bool, detect *credentials.DetectOptions) (*auth.Credentials, error) {
	var file struct{ Type credentials.CredType }
	_ = json.Unmarshal(data, &file) // the type is then empty
	if !mayActAsProcess && file.Type != credentials.ServiceAccount && file.Type != credentials.AuthorizedUser {
		return nil, fmt.Errorf("%s is no key of a service account or a user, as a mount with its own environment needs", name)
	}
	found, err := credentials.NewCredentialsFromJSON(file.Type, data, detect)
	if err != nil { // it could quote the file
		return nil, fmt.Errorf("%s is no file of Google credentials", name)
	}
	return found, nil
}

func fetchToken(ctx context.Context, find func() (*auth.Credentials, error)) (string, time.Time, error) {
	found, err := find()
	if err != nil {
		return "", time.Time{}, err
	}
	token, err := found.Token(ctx)
	if err != nil { // it could quote the server's answer
		return "", time.Time{}, errors.New("the Google credentials get no token; check the network and the clock, " +
			"or log in again with gcloud auth application-default login")
	}
	return token.Value, cmp.Or(token.Expiry, time.Now().Add(time.Hour)), nil
}
