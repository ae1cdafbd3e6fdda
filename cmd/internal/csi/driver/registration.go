package driver

import (
	"context"

	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// A Registration tells kubelet where the Driver is. Kubelet calls it once its socket appears in plugins_registry.
type Registration struct {
	registration.UnimplementedRegistrationServer

	Socket  string              // the Driver's, as kubelet sees it
	Refused func(reason string) // is called if kubelet does not accept the Driver
}

// GetInfo implements registration.RegistrationServer.
func (r *Registration) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: Name, Endpoint: r.Socket, SupportedVersions: []string{"1.0.0"}}, nil
}

// NotifyRegistrationStatus implements registration.RegistrationServer.
func (r *Registration) NotifyRegistrationStatus(_ context.Context, s *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !s.GetPluginRegistered() {
		r.Refused(s.GetError())
	}
	return &registration.RegistrationStatusResponse{}, nil
}
