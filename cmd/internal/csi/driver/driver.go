// Package driver speaks gRPC with kubelet. It translates the calls of the Container Storage
// Interface into those of a node.Node, and their errors into the codes that kubelet acts on.
package driver

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/csi/node"
	"shardfs/cmd/internal/csi/volume"
)

// Name is what volumes give as their driver.
const Name = "shardfs.csi"

// A Driver is the Identity and Node services. There is no Controller, since volumes are neither made nor attached.
type Driver struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer

	Version, NodeID string
	Policy          volume.Policy
	Node            *node.Node
	Mounter         mounter.Mounter
}

// GetPluginInfo implements csi.IdentityServer.
func (d *Driver) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: Name, VendorVersion: d.Version}, nil
}

// GetPluginCapabilities implements csi.IdentityServer.
func (*Driver) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{}, nil
}

// Probe implements csi.IdentityServer.
func (d *Driver) Probe(ctx context.Context, _ *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(d.Mounter.Ping(ctx) == nil)}, nil
}

// NodeGetInfo implements csi.NodeServer.
func (d *Driver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: d.NodeID}, nil
}

// NodeGetCapabilities implements csi.NodeServer. Volumes are not staged, since kubelet stages no inline ones.
func (*Driver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

// NodePublishVolume implements csi.NodeServer. The volume is read-only whatever its access mode.
func (d *Driver) NodePublishVolume(ctx context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	if err := errors.Join(checkTarget(r.GetVolumeId(), r.GetTargetPath()), checkCapability(r.GetVolumeCapability())); err != nil {
		return nil, withCode(codes.InvalidArgument, err)
	}
	request := volume.Request{ID: r.GetVolumeId(), Attributes: r.GetVolumeContext(), Secret: r.GetSecrets()}
	spec, err := d.Policy.Spec(request)
	if errors.Is(err, volume.ErrNotAllowed) {
		return nil, withCode(codes.PermissionDenied, err)
	}
	if err != nil {
		return nil, withCode(codes.InvalidArgument, err)
	}
	if err := d.Node.Publish(ctx, filepath.Clean(r.GetTargetPath()), request, spec); err != nil {
		return nil, withCode(codeOf(err), err)
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

// NodeUnpublishVolume implements csi.NodeServer.
func (d *Driver) NodeUnpublishVolume(ctx context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := checkTarget(r.GetVolumeId(), r.GetTargetPath()); err != nil {
		return nil, withCode(codes.InvalidArgument, err)
	}
	if err := d.Node.Unpublish(ctx, filepath.Clean(r.GetTargetPath())); err != nil {
		return nil, withCode(codeOf(err), err)
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

func checkTarget(volumeID, target string) error {
	if volumeID == "" || !filepath.IsAbs(target) {
		return errors.New("a volume ID and an absolute target path are needed")
	}
	return nil
}

func checkCapability(capability *csi.VolumeCapability) error {
	if capability.GetMount() == nil {
		return errors.New("the volume's mode must be Filesystem")
	}
	for _, option := range capability.GetMount().GetMountFlags() {
		if !slices.Contains([]string{"ro", "nosuid", "nodev"}, option) { // the others may be secret, so none is quoted
			return errors.New("mountOptions may only be ro, nosuid and nodev; give the flags of shardfs as volumeAttributes")
		}
	}
	return nil
}

// codeOf chooses a code. After DeadlineExceeded, Canceled and Unavailable, kubelet assumes that
// the volume may be published, and so unpublishes it when its pod goes.
func codeOf(err error) codes.Code {
	failure, hasFailed := errors.AsType[*mounter.StartError](err)
	switch {
	case hasFailed && failure.IsUsage:
		return codes.InvalidArgument
	case hasFailed:
		return codes.FailedPrecondition
	case errors.Is(err, node.ErrTargetTaken):
		return codes.AlreadyExists
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	case errors.Is(err, mounter.ErrUnreachable):
		return codes.Unavailable
	}
	return codes.Internal
}

// withCode makes the error that kubelet shows in the pod's events.
func withCode(code codes.Code, err error) error {
	return status.Error(code, console.Printable(console.WithoutSecrets(err.Error())))
}
