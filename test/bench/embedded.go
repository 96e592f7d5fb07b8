package main

import (
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

// withEmbedded measures a ring of three shards and no sharder.
func (b *bench) withEmbedded(measure func(*fleet)) {
	plain, f := b.cluster, b.newFleet()
	b.cluster, f.ring = plain.WithEnv("RINGSHARD_EMBEDDED=true"), corev1.NamespaceDefault+"/"+ringName
	defer func() { b.cluster = plain }()
	for range 3 {
		f.add()
	}
	measure(f)
	f.stop()
	check(b.cluster.Client.DeleteAllOf(b.ctx, &coordinationv1.Lease{}, client.InNamespace(corev1.NamespaceDefault)))
}

func (f *fleet) embeddedAtRest() {
	for _, shards := range []int{3, 32} {
		for len(f.shards) < shards {
			f.add()
		}
		f.awaitShares()
		f.pause(membership.DefaultLeaseDuration)
		for range f.repeats {
			before, began := f.apiMetrics(), time.Now()
			f.pause(membership.DefaultLeaseDuration)
			after, seconds := f.apiMetrics(), time.Since(began).Seconds()
			rate := func(what, metric string) {
				f.recordAt(0, figure{Name: fmt.Sprintf("Embedded, %d shards at rest: %s", shards, what), Unit: "/s"},
					(after.Sum(metric, "resource=leases")-before.Sum(metric, "resource=leases"))/seconds)
			}
			rate("requests", "apiserver_request_total")
			rate("watch events", "apiserver_watch_events_total")
		}
	}
}

func (f *fleet) embeddedFailover() {
	for range f.repeats {
		for row, who := range []string{"the planner", "another shard"} {
			f.record(figure{Name: "Embedded: SIGKILL of " + who + " to last partition open, less the lease duration", Unit: "s", AtMost: new(3.0), Always: true, Difference: true},
				f.killRow(row, func(string) {})-membership.DefaultLeaseDuration.Seconds())
			f.record(figure{Name: "Embedded: SIGKILL of " + who + " to last partition open, on evidence", Unit: "s", AtMost: new(3.0), Always: true},
				f.killRow(row, f.testify))
		}
	}
}

// killRow returns the seconds until others have opened all of the row's partitions. The first row is the planner's.
func (f *fleet) killRow(row int, then func(shard string)) float64 {
	shares := f.settle()
	_, table, err := f.cluster.Ring(f.ctx, f.ring)
	check(err)
	name := table.Spec.Shards[row].Name
	victim := f.remove(name)
	f.stats(f.all()...)
	killed := time.Now()
	victim.Kill()
	then(name)
	f.settle()
	took, _ := revocations{{partitions: shares[name], at: killed}}.until(f.stats(f.all()...).Openings)
	f.add()
	return took
}

// testify stands in for the kubelet. A process outside a container names no pod, so it also puts one into the last report.
func (f *fleet) testify(shard string) {
	api, obj := f.cluster.Client, &coordinationv1.Lease{}
	check(api.Get(f.ctx, client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: protocol.LeaseName(ringName, shard)}, obj))
	lease := protocol.ParseLease(obj)
	lease.Report.Pod = shard
	lease.WriteTo(obj)
	check(api.Update(f.ctx, obj))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace, Name: shard}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "none"}}}}
	check(api.Create(f.ctx, pod))
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: protocol.Mark(lease.Holder)}}}}
	check(api.Status().Update(f.ctx, pod))
}
