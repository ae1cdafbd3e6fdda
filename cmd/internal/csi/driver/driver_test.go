package driver

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/csi/node"
	"shardfs/cmd/internal/csi/volume"
)

// A failingMounter fails every mount in one way.
type failingMounter struct{ err error }

func (m failingMounter) Mount(context.Context, string, volume.Spec) error { return m.err }
func (failingMounter) Unmount(context.Context, string) error              { return nil }
func (m failingMounter) Ping(context.Context) error                       { return m.err }

// publish makes a sound request, lets change alter it, and returns the status that kubelet gets.
func publish(t *testing.T, mountErr error, change func(*csi.NodePublishVolumeRequest)) *status.Status {
	t.Helper()
	m := failingMounter{mountErr}
	n, err := node.Open(mounter.Dirs(t.TempDir()), m, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	request := &csi.NodePublishVolumeRequest{
		VolumeId:         "train",
		TargetPath:       filepath.Join(t.TempDir(), "target"),
		VolumeCapability: &csi.VolumeCapability{AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}}},
		VolumeContext:    map[string]string{"shards": "s3://bucket/train"},
	}
	change(request)
	_, err = (&Driver{Node: n, Mounter: m}).NodePublishVolume(t.Context(), request)
	return status.Convert(err)
}

func TestKubeletIsToldWhetherAVolumeMayStillBePublished(t *testing.T) {
	for cause, want := range map[error]codes.Code{
		&mounter.StartError{Message: "a flag is wrong", IsUsage: true}: codes.InvalidArgument,
		&mounter.StartError{Message: "a shard is missing"}:             codes.FailedPrecondition,
		mounter.ErrUnreachable:         codes.Unavailable,
		context.DeadlineExceeded:       codes.DeadlineExceeded,
		errors.New("the disk is full"): codes.Internal,
	} {
		got := publish(t, cause, func(*csi.NodePublishVolumeRequest) {})
		if got.Code() != want || !strings.Contains(got.Message(), cause.Error()) {
			t.Errorf("%q gives %v, want %v", cause, got, want)
		}
	}
}

func TestABadRequestNeverReachesTheMounter(t *testing.T) {
	type request = csi.NodePublishVolumeRequest
	for name, c := range map[string]struct {
		change func(*request)
		want   codes.Code
	}{
		"a relative target":    {func(r *request) { r.TargetPath = "target" }, codes.InvalidArgument},
		"no filesystem":        {func(r *request) { r.VolumeCapability = nil }, codes.InvalidArgument},
		"a mount option":       {func(r *request) { r.VolumeCapability.GetMount().MountFlags = []string{"rw"} }, codes.InvalidArgument},
		"an unknown attribute": {func(r *request) { r.VolumeContext["cache-dir"] = "/data" }, codes.InvalidArgument},
		"an inline volume":     {func(r *request) { r.VolumeContext["csi.storage.k8s.io/ephemeral"] = "true" }, codes.PermissionDenied},
	} {
		got := publish(t, errors.New("the mounter was asked"), c.change)
		if got.Code() != c.want {
			t.Errorf("%s gives %v, want %v", name, got, c.want)
		}
	}
}

func TestAPodsEventsShowNoSecretOfAURL(t *testing.T) {
	cause := &mounter.StartError{Message: "shard https://user:word@host/0.tar?sig=token is missing"}
	got := publish(t, cause, func(*csi.NodePublishVolumeRequest) {}).Message()
	if !strings.HasPrefix(got, "shard https://host/0.tar is missing") {
		t.Errorf("got %q", got)
	}
}
