package volume

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A secretKind says how a value in a secret can steer the daemon's requests.
type secretKind int

const (
	credential       secretKind = iota // not at all
	hostLabel                          // it becomes part of a host's name
	endpoint                           // it is a URL
	connectionString                   // it may hold URLs and parts of them
	googleKey                          // it names the URL that gives tokens
)

const (
	headerKey      = "header"
	headerVariable = "SHARDFS_HEADER"
)

// secretKeys lists what a secret may hold. None names a file, since that would be the node's.
var secretKeys = map[string]secretKind{
	headerKey: credential,

	"AWS_ACCESS_KEY_ID": credential, "AWS_SECRET_ACCESS_KEY": credential, "AWS_SESSION_TOKEN": credential,
	"AWS_REGION": hostLabel, "AWS_DEFAULT_REGION": hostLabel, "AWS_ENDPOINT_URL": endpoint,

	"GOOGLE_CREDENTIALS_JSON": googleKey, "GOOGLE_CLOUD_PROJECT": credential,

	"AZURE_STORAGE_CONNECTION_STRING": connectionString, "AZURE_STORAGE_SERVICE_ENDPOINT": endpoint,
	"AZURE_STORAGE_ACCOUNT": hostLabel, "AZURE_STORAGE_KEY": credential, "AZURE_STORAGE_SAS_TOKEN": credential,
	"AZURE_TENANT_ID": credential, "AZURE_CLIENT_ID": credential, "AZURE_CLIENT_SECRET": credential,

	"HF_TOKEN": credential, "HF_ENDPOINT": endpoint,
}

// parseSecret returns the variables that a secret stands for.
func parseSecret(secret map[string]string) (map[string]string, error) {
	env := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(secret)) {
		value := strings.TrimSpace(secret[key]) // echo leaves a newline in many a secret
		_, isKnown := secretKeys[key]
		switch {
		case !isKnown:
			return nil, fmt.Errorf("the secret has the key %q, and may have only %s", key, strings.Join(slices.Sorted(maps.Keys(secretKeys)), ", "))
		case strings.ContainsRune(value, 0):
			return nil, fmt.Errorf("%s in the secret holds a NUL; save it as UTF-8", key)
		case key == headerKey && strings.HasPrefix(value, "@"):
			return nil, errors.New("header in the secret must be NAME: VALUE, and cannot name a file")
		case key == headerKey:
			env[headerVariable] = value
		default:
			env[key] = value
		}
	}
	return env, nil
}

var hostLabelSyntax = regexp.MustCompile(`^[a-z0-9-]*$`)

// checkInlineSecret refuses a secret that would send requests to a host that the administrator has not listed.
func (p Policy) checkInlineSecret(env map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(env)) {
		value := env[key]
		switch kind := secretKeys[key]; {
		case kind == hostLabel && !hostLabelSyntax.MatchString(value):
			return fmt.Errorf("%s may have only lower-case letters, digits and hyphens; anything else is %w", key, ErrNotAllowed)
		case kind == endpoint && !p.allows(value):
			return fmt.Errorf("%s in the secret is %w", key, ErrNotAllowed)
		case kind == connectionString:
			return fmt.Errorf("%s is %w; use AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY", key, ErrNotAllowed)
		case kind == googleKey && !asksGoogleAlone(value):
			return fmt.Errorf("%s must be a key that gets its tokens from Google; any other is %w", key, ErrNotAllowed)
		}
	}
	return nil
}

func asksGoogleAlone(text string) bool {
	var key struct {
		TokenURI string `json:"token_uri"`
		Universe string `json:"universe_domain"`
	}
	if err := json.Unmarshal([]byte(text), &key); err != nil {
		return false
	}
	return slices.Contains([]string{"", "https://oauth2.googleapis.com/token"}, key.TokenURI) &&
		slices.Contains([]string{"", "googleapis.com"}, key.Universe)
}
