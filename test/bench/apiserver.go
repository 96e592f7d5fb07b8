package main

import (
	"context"
	"fmt"
	"io"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// apiServerCost compares clients that split the Secrets by partition with as many that each take all.
func (b *bench) apiServerCost() {
	const writes = 1000
	secrets := must(corev1client.NewForConfig(b.cluster.Config)).RESTClient()
	request := func(selector string) *rest.Request {
		return secrets.Get().Resource("secrets").SetHeader("Accept", runtime.ContentTypeProtobuf).Param("labelSelector", selector)
	}
	// The cost of one scrape is in every sample, so it is taken off.
	spent := func(do func()) float64 {
		before := b.apiMetrics().Sum("process_cpu_seconds_total", "")
		do()
		return 1000 * (b.apiMetrics().Sum("process_cpu_seconds_total", "") - before)
	}
	scrape := median([]float64{spent(func() {}), spent(func() {}), spent(func() {})})

	perWrite := func() float64 { return (spent(func() { b.annotate(writes) }) - scrape) / writes }

	for range b.repeats {
		b.record(bareWriteCPU, perWrite())
		for _, clients := range []int{1, 8, 64} {
			split := make([]string, clients)
			for i := range split {
				share := partition.First((i + 1) * partition.Max / clients).Minus(partition.First(i * partition.Max / clients))
				split[i] = share.Selector(ringLabel)
			}
			for _, way := range []struct {
				name      string
				selectors []string
			}{{"by partition", split}, {"unfiltered", make([]string, clients)}} {
				b.watching(request, way.selectors, func() {
					b.record(apiFigure("write", clients, way.name), perWrite())
				})
				lists := 8
				if way.selectors[0] != "" {
					lists = max(lists, clients)
				}
				b.record(apiFigure("list", clients, way.name), (spent(func() {
					for i := range lists {
						must(request(way.selectors[i%clients]).DoRaw(b.ctx))
					}
				})-scrape)/float64(lists))
			}
		}
	}

	sharder, ring := b.startSharder(), newRing(ringName, namespace)
	check(b.cluster.Client.Create(b.ctx, ring))
	b.awaitReady(ring)
	for range b.repeats {
		b.record(ringWriteCPU, perWrite())
	}
	b.retire(sharder)
}

func apiFigure(verb string, clients int, way string) figure {
	return figure{Name: fmt.Sprintf("API server's CPU per %s, %d %s", verb, clients, way), Unit: "ms"}
}

func (b *bench) watching(request func(string) *rest.Request, selectors []string, do func()) {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	for _, selector := range selectors {
		stream := must(request(selector).Param("watch", "true").
			Param("sendInitialEvents", "false").Param("resourceVersionMatch", "NotOlderThan").Stream(ctx))
		reading.Go(func() {
			_, _ = io.Copy(io.Discard, stream)
			_ = stream.Close()
		})
	}
	do()
}
