package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"shardfs/fs"
)

func TestAPortWithoutAHostIsOnLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"9180": "127.0.0.1:9180", ":9180": "127.0.0.1:9180", "0.0.0.0:9180": "0.0.0.0:9180", "[::1]:9180": "[::1]:9180",
		"": "", "0": "", "65536": "", "localhost": "", "::1": "",
	} {
		got, err := Address(text)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestAMountThatIsGoneHasNoMetrics(t *testing.T) {
	activity := &fs.Activity{Pattern: "planned", Total: fs.Period{ServedBytes: 7, Hits: map[string]int64{"disk": 3}}}
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(func() *fs.Activity { return activity }))
	scrape := func() string {
		page := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return page.Body.String()
	}
	page := scrape()
	for _, line := range []string{
		"# TYPE shardfs_served_bytes_total counter", "shardfs_served_bytes_total 7",
		`shardfs_pattern{pattern="planned"} 1`, `shardfs_tier_reads_total{tier="disk"} 3`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("the page lacks %q:\n%s", line, page)
		}
	}
	activity = nil
	if page := scrape(); page != "" {
		t.Errorf("a mount that is gone gives:\n%s", page)
	}
}
