package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	tenant, tenantSecrets = "tenant", 200
	// tenantGap is the time between the tenant's changes when it does not flood.
	tenantGap = 500 * time.Millisecond
)

var (
	labelTime     = figure{Name: "Pools: a namespace's label until each shard of its new side has reconciled in it", Unit: "s", AtMost: new(2.0), Always: true}
	calmLatency   = figure{Name: "Pools: change to end of reconcile for the others, with no flood, p99", Unit: "ms"}
	floodLatency  = figure{Name: "Pools: the same beside a flood that is in no pool", Unit: "ms"}
	pooledLatency = figure{Name: "Pools: the same beside a flood that is in a pool", Unit: "ms"}
	pooledRatio   = figure{Name: "Pools: that, against no flood", Unit: "×", AtMost: new(1.2)}
)

// pools runs two ordinary shards and one of a pool, over the benchmark's Secrets and those of one more tenant.
func (b *bench) pools() {
	const work = "--work=50ms"
	b.ensureNamespace(tenant)
	b.each(0, tenantSecrets, func(ctx context.Context, i int) error { return b.createPair(ctx, tenant, "t"+strconv.Itoa(i), nil) })
	ring := newRing(ringName, namespace)
	ring.Spec.Cache, ring.Spec.NamespaceSelector = v1alpha1.CacheWhole, nil
	f, sharder := b.newFleet(), b.startRing(ring)
	f.add(work)
	f.add(work)
	f.settle()
	pool := b.startSubject(work, "--ring="+ringName, "--shard-name=pool", "--pool=pool=tenant")
	b.pause(5 * time.Second)

	for range b.repeats {
		calm := f.othersBeside(tenantGap)
		b.record(calmLatency, calm)
		b.record(floodLatency, f.othersBeside(tenantGap/100))
		b.record(labelTime, b.labelTenant(`"tenant"`, pool))
		pooled := f.othersBeside(tenantGap / 100)
		b.record(pooledLatency, pooled)
		b.record(pooledRatio, pooled/calm)
		b.record(labelTime, b.labelTenant("null", f.all()...))
	}
	pool.Terminate()
	f.stop()
	b.retire(sharder)
	check(b.cluster.Client.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace(tenant)))
	check(b.cluster.Client.DeleteAllOf(b.ctx, &corev1.ConfigMap{}, client.InNamespace(tenant)))
}

func (b *bench) labelTenant(value string, takers ...*testenv.Manager) (seconds float64) {
	b.stats(takers...)
	began := time.Now()
	check(b.cluster.Client.Patch(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant}},
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"pool":%s}}}`, value))))
	b.pause(5 * time.Second)
	for _, m := range takers {
		first := b.stats(m).FirstReconcile
		if first.IsZero() {
			check(errors.New("a shard has not taken up the tenant in 5 s"))
		}
		seconds = max(seconds, first.Sub(began).Seconds())
	}
	return seconds
}

// othersBeside returns the other tenants' p99 in milliseconds, while the tenant makes a change at each gap.
func (f *fleet) othersBeside(gap time.Duration) float64 {
	const lasts = 10 * time.Second
	f.stats(f.all()...)
	began := time.Now()
	sent := f.probing(func() {
		var changes errgroup.Group
		for i := range int(lasts / gap) {
			f.pause(time.Until(began.Add(time.Duration(i) * gap)))
			changes.Go(func() error {
				secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "t" + strconv.Itoa(i%tenantSecrets)}}
				return f.cluster.Client.Patch(f.ctx, secret, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"note":"%d"}}}`, time.Now().UnixNano())))
			})
		}
		check(changes.Wait())
	})
	f.pause(4 * time.Second)
	changes := f.stats(f.all()...).Changes
	longestWait(changes, began, sent)
	return 1000 * quantile(waits(changes, began, everyChange), 0.99)
}
