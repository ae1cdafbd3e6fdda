package mounter

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"testing"

	"shardfs/cmd/internal/csi/volume"
)

func TestADaemonWithASecretGetsNoCredentialOfTheNode(t *testing.T) {
	for _, name := range []string{"AWS_PROFILE", "SHARDFS_HEADER", "HOME", "AWS_REGION"} {
		t.Setenv(name, "node")
	}
	own := mountCommand("shardfs", volume.Spec{Shards: []string{"/a"}, Env: map[string]string{"HF_TOKEN": "own"}}, "/cache", "/mnt")
	for variable, want := range map[string]bool{"HF_TOKEN=own": true, "AWS_REGION=node": true, "AWS_PROFILE=node": false, "SHARDFS_HEADER=node": false, "HOME=node": false} {
		if slices.Contains(own.Env, variable) != want {
			t.Errorf("%s: want %v", variable, want)
		}
	}
	if want := []string{"shardfs", "mount", "--allow-other", "--cache-dir=/cache", "--own-credentials", "--", "/a", "/mnt"}; !slices.Equal(own.Args, want) {
		t.Errorf("got %q", own.Args)
	}
}

func TestAClientLearnsWhyTheCommandFailed(t *testing.T) {
	dirs := Dirs(t.TempDir())
	if err := Detach(string(dirs)); err != nil {
		t.Skip("needs the right to unmount")
	}
	client := NewClient(dirs.Socket())
	if err := client.Ping(t.Context()); !errors.Is(err, ErrUnreachable) {
		t.Errorf("with no server: got %v", err)
	}
	listener, err := net.Listen("unix", dirs.Socket())
	if err != nil {
		t.Fatal(err)
	}
	local := &Local{Dirs: dirs, Shardfs: string(dirs) + "/shardfs", Log: slog.New(slog.DiscardHandler)}
	server := &http.Server{Handler: Handler(local)}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	for script, want := range map[string]StartError{
		`echo "shardfs: reading"; echo "shardfs: no shards"`:   {Message: "no shards"},
		`echo "shardfs: bad view; see 'shardfs mount --help'"`: {Message: "bad view", IsUsage: true},
		`kill -9 $$`: {Message: "shardfs mount ended without a message; it may have been killed for lack of memory"},
	} {
		if err := os.WriteFile(local.Shardfs, []byte("#!/bin/sh\nexec >&2\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		err := client.Mount(t.Context(), "id", volume.Spec{})
		if got, _ := errors.AsType[*StartError](err); got == nil || *got != want {
			t.Errorf("%s: got %v", script, err)
		}
	}
}
