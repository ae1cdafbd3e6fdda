package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"shardfs/cmd/internal/csi/driver"
	"shardfs/cmd/internal/csi/mounter"
	"shardfs/cmd/internal/metrics"
	"shardfs/fs"
)

// A monitor counts calls, logs those that fail, and serves the health and metrics pages.
type monitor struct {
	driver *driver.Driver
	dirs   mounter.Dirs
	log    *slog.Logger
	calls  *prometheus.CounterVec
}

func newMonitor(d *driver.Driver, dirs mounter.Dirs, log *slog.Logger) *monitor {
	opts := prometheus.CounterOpts{Name: "shardfs_csi_calls_total", Help: "Calls from kubelet, by their result."}
	return &monitor{driver: d, dirs: dirs, log: log, calls: prometheus.NewCounterVec(opts, []string{"method", "code"})}
}

// observe never logs a request, since that holds the volume's secret.
func (m *monitor) observe(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	response, err := handle(ctx, request)
	method := path.Base(info.FullMethod)
	m.calls.WithLabelValues(method, status.Code(err).String()).Inc()
	if err != nil {
		if r, hasTarget := request.(interface{ GetTargetPath() string }); hasTarget {
			method += " at " + r.GetTargetPath()
		}
		m.log.Warn(fmt.Sprintf("%s: %s", method, status.Convert(err).Message()))
	}
	return response, err
}

func (m *monitor) serve(ctx context.Context, address string) (stop func(), err error) {
	socket, err := metrics.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", m.serveReadiness)
	routes.HandleFunc("GET /metrics", m.serveMetrics)
	return metrics.ServeRoutes(socket, routes)
}

func (m *monitor) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if err := m.driver.Mounter.Ping(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// serveMetrics makes a registry for each request, since mounts come and go.
func (m *monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.calls, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for mount, volumes := range m.driver.Node.Usage() {
		activity := sync.OnceValue(func() *fs.Activity { return activityAt(m.dirs.Point(mount)) })
		isUp := func() float64 {
			if activity() == nil {
				return 0
			}
			return 1
		}
		prometheus.WrapRegistererWith(prometheus.Labels{"mount": mount}, registry).MustRegister(
			metrics.Collector(activity),
			prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "shardfs_csi_mount_up", Help: "Whether the mount's daemon answers."}, isUp),
			prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "shardfs_csi_volumes", Help: "Volumes that use or await the mount."},
				func() float64 { return float64(volumes) }))
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func activityAt(point string) *fs.Activity {
	found, err := fs.StatusOf(point)
	if err != nil || len(found) == 0 {
		return nil
	}
	return found[0].Activity
}
