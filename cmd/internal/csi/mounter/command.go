package mounter

import (
	"context"
	"os"
	"os/exec"
	"slices"

	"shardfs/cmd/internal/csi/volume"
)

// nodeSettings are the variables that every daemon gets from the mounter. None is a credential of a store.
var nodeSettings = []string{
	"PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "AWS_CA_BUNDLE",
	"AWS_ENDPOINT_URL", "AWS_REGION", "AZURE_STORAGE_SERVICE_ENDPOINT", "HF_ENDPOINT", "STORAGE_EMULATOR_HOST",
	"SHARDFS_MEMORY", "SHARDFS_CACHE_SIZE", "SHARDFS_IO_TIMEOUT",
}

// mountCommand returns the command that makes a mount. Secrets go in its environment, which only root can read.
func mountCommand(shardfs string, spec volume.Spec, cacheDir, point string) *exec.Cmd {
	flags := []string{"mount", "--allow-other", "--cache-dir=" + cacheDir}
	env := os.Environ()
	if !spec.NodeIdentity {
		flags = append(flags, "--own-credentials")
		env = ownEnvironment(spec.Env)
	}
	cmd := exec.CommandContext(context.Background(), shardfs, slices.Concat(flags, spec.Flags, []string{"--"}, spec.Shards, []string{point})...)
	cmd.Env = env
	cmd.Dir = "/"
	return cmd
}

func ownEnvironment(secret map[string]string) []string {
	env := []string{} // nil would stand for all of ours
	for _, name := range nodeSettings {
		if value, isSet := os.LookupEnv(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range secret {
		env = append(env, name+"="+value) // of two with one name, the last counts
	}
	return env
}
