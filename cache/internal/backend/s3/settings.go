package s3

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/sys/unix"
	"gopkg.in/ini.v1"

	"shardfs/cache/internal/backend"
)

const defaultRegion = "us-east-1"

// loadSettings returns the region, the endpoint and credentials that have been found to
// exist, and a transport that trusts the user's certificate authorities.
func loadSettings(ctx context.Context, options backend.Options) (aws.Config, *http.Transport, error) {
	load := settingsOfProcess
	if options.Env != nil {
		load = settingsOfEnv
	}
	files := sharedFiles(options)
	fileState := files.state()
	settings, transport, err := load(ctx, options, files)
	if err != nil {
		return aws.Config{}, nil, fmt.Errorf("cannot load the AWS settings: %w", err)
	}
	if options.Anonymous {
		settings.Credentials = aws.AnonymousCredentials{}
		return settings, transport, nil
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return aws.Config{}, nil, fmt.Errorf("there are no AWS credentials (%w); set AWS_PROFILE or AWS_ACCESS_KEY_ID, "+
			"or use [Config.Anonymous] for a public bucket", withoutProcessOutput(err))
	}
	settings.Credentials = &renewing{
		provider: settings.Credentials, files: files, fileState: fileState, checkedAt: time.Now(),
		reload: func(ctx context.Context) (aws.Config, error) {
			reloaded, _, err := load(ctx, options, files)
			return reloaded, err
		},
	}
	return settings, transport, nil
}

// files are the shared files of AWS's tools.
type files struct{ config, credentials string }

// sharedFiles returns absolute paths, since the daemon leaves its working directory.
func sharedFiles(options backend.Options) files {
	find := func(variable, usual string) string {
		if options.Env != nil {
			usual = os.DevNull
		}
		path, _ := filepath.Abs(cmp.Or(options.Getenv(variable), usual)) // without a working directory it is not found
		return path
	}
	return files{
		find("AWS_CONFIG_FILE", config.DefaultSharedConfigFilename()),
		find("AWS_SHARED_CREDENTIALS_FILE", config.DefaultSharedCredentialsFilename()),
	}
}

// state changes whenever one of the files does.
func (f files) state() (state string) {
	for _, path := range []string{f.config, f.credentials} {
		var st unix.Stat_t
		_ = unix.Stat(path, &st) // a missing file has a state too
		state += fmt.Sprintln(st.Ino, st.Size, st.Ctim)
	}
	return state
}

// addressingStyle returns the profile's s3.addressing_style, which the SDK does not read.
func addressingStyle(options backend.Options) string {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true, SkipUnrecognizableLines: true}, sharedFiles(options).config)
	if err != nil {
		return ""
	}
	profile := cmp.Or(options.FirstEnv("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default")
	for _, section := range []string{"profile " + profile, profile} {
		for _, line := range file.Section(section).Key("s3").NestedValues() {
			if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == "addressing_style" {
				return strings.TrimSpace(value)
			}
		}
	}
	return ""
}

// withoutProcessOutput hides an error that quotes what a credential process printed.
func withoutProcessOutput(err error) error {
	_, ofProcess := errors.AsType[*processcreds.ProviderError](err)
	if ofProcess {
		return errors.New("the profile's credential_process failed")
	}
	return err
}

// settingsOfProcess finds the settings as the AWS command line does.
func settingsOfProcess(ctx context.Context, options backend.Options, shared files) (aws.Config, *http.Transport, error) {
	with := []func(*config.LoadOptions) error{
		config.WithLogger(logging.Nop{}), config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithSharedConfigFiles([]string{shared.config}), config.WithSharedCredentialsFiles([]string{shared.credentials}),
		config.WithDefaultRegion(defaultRegion), // or no role could be assumed without one
	}
	if options.Anonymous {
		with = append(with, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	settings, err := config.LoadDefaultConfig(ctx, with...)
	if err != nil {
		return aws.Config{}, nil, err
	}
	return settings, settings.HTTPClient.(*awshttp.BuildableClient).GetTransport(), nil
}

// settingsOfEnv takes the settings from Env and the files that it names. It cannot use the
// SDK's loader, which always reads the process's environment as well.
func settingsOfEnv(ctx context.Context, options backend.Options, shared files) (aws.Config, *http.Transport, error) {
	env := options.Env
	name := cmp.Or(env["AWS_PROFILE"], env["AWS_DEFAULT_PROFILE"])
	profile, err := config.LoadSharedConfigProfile(ctx, cmp.Or(name, "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{shared.config}
		o.CredentialsFiles = []string{shared.credentials}
	})
	_, noSuchProfile := errors.AsType[config.SharedConfigProfileNotExistError](err)
	if err != nil && (name != "" || !noSuchProfile) {
		return aws.Config{}, nil, err
	}
	settings := aws.Config{
		Region:       cmp.Or(env["AWS_REGION"], env["AWS_DEFAULT_REGION"], profile.Region),
		BaseEndpoint: optional(cmp.Or(env["AWS_ENDPOINT_URL_S3"], env["AWS_ENDPOINT_URL"], profile.BaseEndpoint)),
		Credentials:  credentialsOfEnv(env, profile),
	}
	transport := awshttp.NewBuildableClient().GetTransport()
	bundle := cmp.Or(env["AWS_CA_BUNDLE"], profile.CustomCABundle)
	if bundle == "" {
		return settings, transport, nil
	}
	transport.TLSClientConfig.RootCAs, err = readCertificates(bundle)
	return settings, transport, err
}

// credentialsOfEnv accepts only keys. The other ways in which a profile can get credentials,
// such as single sign-on or a credential process, would act with the identity of this process.
func credentialsOfEnv(env map[string]string, profile config.SharedConfig) aws.CredentialsProvider {
	keys := credentials.NewStaticCredentialsProvider(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], env["AWS_SESSION_TOKEN"])
	if keys.Value.HasKeys() {
		return keys
	}
	if profile.Credentials.HasKeys() && profile.RoleARN == "" {
		return credentials.StaticCredentialsProvider{Value: profile.Credentials}
	}
	return aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, errors.New("the mount's own environment gives no access key, directly or in a profile without a role")
	})
}

func readCertificates(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", path)
	}
	return pool, nil
}
