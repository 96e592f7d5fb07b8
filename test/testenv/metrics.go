package testenv

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

// Metrics is one scrape of a process, by metric name.
type Metrics map[string]*dto.MetricFamily

func scrape(ctx context.Context, client *http.Client, base string) (Metrics, error) {
	text, err := get(ctx, client, strings.TrimSuffix(base, "/")+"/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(text))
}

// Metrics scrapes the API server.
func (c *Cluster) Metrics(ctx context.Context) (Metrics, error) {
	client, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return nil, err
	}
	return scrape(ctx, client, c.Config.Host)
}

// StreamsLists reports whether a stock informer gets its first list through a watch. It does not on 1.31 and 1.33.
func (m Metrics) StreamsLists() bool {
	return m.Sum("kubernetes_feature_enabled", "name=WatchList") > 0
}

// Sum adds up the series of a counter or gauge that match a label selector, such as "verb in (PUT,POST)".
func (m Metrics) Sum(name, selector string) float64 {
	matcher, err := labels.Parse(selector)
	utilruntime.Must(err)
	var sum float64
	for _, series := range m[name].GetMetric() {
		set := labels.Set{}
		for _, pair := range series.GetLabel() {
			set[pair.GetName()] = pair.GetValue()
		}
		if matcher.Matches(set) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sum
}

// Writes returns how many requests to change the resources an API server has had, whatever their outcome.
func (m Metrics) Writes(resources ...string) int {
	return int(m.Sum("apiserver_request_total",
		"verb notin (GET,LIST,WATCH),resource in ("+strings.Join(resources, ",")+")"))
}
