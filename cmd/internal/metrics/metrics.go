// Package metrics serves a mount's counters to Prometheus. They name no shard or file,
// since anyone who can reach the port may read them.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"shardfs/fs"
)

// Address returns host:port. A port without a host is on loopback.
func Address(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if !strings.Contains(text, ":") {
		port, err = text, nil
	}
	n, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || n == 0 {
		return "", errors.New("want a port, such as 9180, or an address with one, such as 0.0.0.0:9180")
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

// Listen returns a listening socket.
func Listen(ctx context.Context, text string) (*os.File, error) {
	address, err := Address(text)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w; choose another", err)
	}
	defer listener.Close()
	return listener.(*net.TCPListener).File()
}

// maxConnections keeps scrapers from taking the descriptors that shards need.
const maxConnections = 64

// Serve answers on a socket until stop is called.
func Serve(socket *os.File, activity func() *fs.Activity) (stop func(), err error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(activity), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return ServeRoutes(socket, routes)
}

// ServeRoutes is Serve with the caller's own pages.
func ServeRoutes(socket *os.File, routes http.Handler) (stop func(), err error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler:        routes,
		ReadTimeout:    2 * time.Second,
		WriteTimeout:   10 * time.Second,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // it ends with an error
	return func() { server.Close() }, nil
}

// A Collector gives the counters of one mount, or none while it returns nil.
type Collector func() *fs.Activity

// Describe implements prometheus.Collector.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	a := c()
	if a == nil {
		return
	}
	put := func(name, help string, value float64, label ...string) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		labelNames, labelValues := label[:len(label)/2], label[len(label)/2:]
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("shardfs_"+name, help, labelNames, nil), kind, value, labelValues...)
	}
	total := a.Total
	put("shards", "Shards that are mounted.", float64(a.Shards))
	put("skipped_shards", "Shards that were left out for damage.", float64(a.SkippedShards))
	put("samples", "Samples that are mounted.", float64(a.Samples))
	put("served_bytes_total", "Data handed to the kernel.", float64(total.ServedBytes))
	put("source_bytes_total", "Data read from the shards.", float64(total.SourceBytes))
	put("source_requests_total", "Requests to the shards' storage.", float64(total.SourceRequests))
	put("source_retries_total", "Requests that followed a failed or stalled one.", float64(total.Retries))
	put("read_errors_total", "Requests of the kernel that failed.", float64(total.Errors))
	put("storage_wait_seconds_total", "Time that reads have waited for storage, summed over reads.", total.WaitSeconds)
	put("restarts_total", "Servers that have died and been replaced.", float64(a.Restarts))
	put("memory_bytes", "Shard data in memory.", float64(a.MemoryBytes))
	put("disk_cache_bytes", "Shard data in the disk cache.", float64(a.DiskCacheBytes))
	put("fill_bytes", "Shard data that the caches have been filled with.", float64(a.Fill.Bytes))
	put("fill_goal_bytes", "Shard data that the caches have room for.", float64(a.Fill.GoalBytes))
	put("pattern", "The pattern of the latest reads.", 1, "pattern", a.Pattern)
	for tier, hits := range total.Hits {
		put("tier_reads_total", "Reads by the slowest tier that they needed.", float64(hits), "tier", tier)
	}
	latency := prometheus.NewDesc("shardfs_read_duration_seconds", "Time that the daemon took over a read.", nil, nil)
	out <- prometheus.MustNewConstHistogram(latency, uint64(total.Reads), total.Latency.Sum, total.Faster)
}
