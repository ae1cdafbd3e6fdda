package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"shardfs/cmd/internal/csi/driver"
	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/csi/node"
)

type plugin struct {
	log    *slog.Logger
	driver driver.Driver

	endpoint, stateDir, registrationDir, metricsAddress string
	separateMounter                                     bool
	keepCache                                           time.Duration
}

func pluginCommand(log *slog.Logger) *cobra.Command {
	p := &plugin{log: log}
	cmd := &cobra.Command{
		Use:   "shardfs-csi --endpoint unix://PATH --node-id ID [flags]",
		Short: "Serve datasets to the pods of a Kubernetes node, as the CSI driver " + driver.Name,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p.driver.Version = cmd.Version
			return p.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&p.endpoint, "endpoint", "", "the socket for kubelet's calls, as `unix://PATH`")
	flags.StringVar(&p.driver.NodeID, "node-id", "", "the `NAME` of this node")
	addStateDirFlag(cmd, &p.stateDir)
	flags.StringVar(&p.registrationDir, "registration-dir", "", "register with the kubelet that watches this `DIR`")
	flags.BoolVar(&p.separateMounter, "separate-mounter", false, "have shardfs-csi mounter run the daemons, so that they outlive this container")
	flags.StringArrayVar(&p.driver.Policy.Prefixes, "inline-allow", nil, "a directory that inline volumes may read, as a `URL|PATH`; may be repeated")
	flags.BoolVar(&p.driver.Policy.NodeIdentity, "inline-node-credentials", false, "let inline volumes without a secret use the node's credentials")
	flags.DurationVar(&p.keepCache, "keep-cache", 24*time.Hour, "how long the cache of a dataset stays after its last pod")
	flags.StringVar(&p.metricsAddress, "metrics-addr", "", "serve /healthz, /readyz and /metrics on `[HOST:]PORT`")
	return cmd
}

func (p *plugin) run(ctx context.Context) error {
	socket, isUnix := strings.CutPrefix(p.endpoint, "unix://")
	if !isUnix || socket == "" || p.driver.NodeID == "" {
		return errors.New("--endpoint unix://PATH and --node-id are needed; see 'shardfs-csi --help'")
	}
	if err := p.driver.Policy.Check(); err != nil {
		return fmt.Errorf("--inline-allow: %w", err)
	}
	dirs, lock, err := takeStateDir(p.stateDir, "plugin")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := p.openNode(dirs); err != nil {
		return err
	}
	monitor := newMonitor(&p.driver, dirs, p.log)
	if p.metricsAddress != "" {
		stop, err := monitor.serve(ctx, p.metricsAddress)
		if err != nil {
			return err
		}
		defer stop()
	}
	return p.serve(ctx, socket, monitor)
}

func (p *plugin) openNode(dirs mounter.Dirs) (err error) {
	if p.separateMounter {
		p.driver.Mounter = mounter.NewClient(dirs.Socket())
	} else {
		p.driver.Mounter, err = newLocalMounter(dirs, p.log)
	}
	if err != nil {
		return err
	}
	p.driver.Node, err = node.Open(dirs, p.driver.Mounter, p.log)
	return err
}

// serve answers kubelet until ctx ends. It leaves every mount as it is.
func (p *plugin) serve(ctx context.Context, socket string, monitor *monitor) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	server := grpc.NewServer(grpc.UnaryInterceptor(monitor.observe))
	csi.RegisterIdentityServer(server, &p.driver)
	csi.RegisterNodeServer(server, &p.driver)
	registration.RegisterRegistrationServer(server, &driver.Registration{
		Socket:  socket,
		Refused: func(reason string) { fail(errors.New("kubelet has refused the plugin: " + reason)) },
	})
	defer server.Stop()

	sockets := []string{socket}
	if p.registrationDir != "" {
		sockets = append(sockets, filepath.Join(p.registrationDir, driver.Name+"-reg.sock"))
	}
	for _, path := range sockets {
		listener, err := listen(ctx, path)
		if err != nil {
			return err
		}
		go func() { fail(server.Serve(listener)) }()
	}
	p.log.Info(fmt.Sprintf("listening on %s; mounts in use: %d", socket, len(p.driver.Node.Usage())))
	for {
		p.sweep(ctx)
		select {
		case <-time.After(sweepInterval):
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), context.Canceled) {
				return nil
			}
			return context.Cause(ctx)
		}
	}
}

const sweepInterval = time.Minute

func (p *plugin) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sweepInterval)
	defer cancel()
	p.driver.Node.Sweep(ctx, p.keepCache)
}
