package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/bench/subject"
	"github.com/ringshard/ringshard/test/testenv"
)

const tenant, tenantSecrets = "tenant", 200

var labelTime = figure{Name: "Pools: a namespace's label until each shard of its new side has reconciled in it", Unit: "s", AtMost: new(2.0), Always: true}

func (b *bench) pools() {
	b.ensureNamespace(tenant)
	b.each(0, tenantSecrets, func(ctx context.Context, i int) error { return b.createPair(ctx, tenant, tenant+strconv.Itoa(i), nil) })
	b.flood(250*time.Millisecond, new(1.2))
	// Five times as fast, the flood's own writes slow a small API server, from which no pool shields.
	b.flood(50*time.Millisecond, nil)
	check(b.cluster.Client.DeleteAllOf(b.ctx, &corev1.Secret{}, client.InNamespace(tenant)))
	check(b.cluster.Client.DeleteAllOf(b.ctx, &corev1.ConfigMap{}, client.InNamespace(tenant)))
}

// flood runs two ordinary shards and one of a pool, over the benchmark's Secrets and the tenant's.
// Every rate follows from the time that a reconcile waits, so the workers are as busy at any pace.
func (b *bench) flood(work time.Duration, limit *float64) {
	record := func(what, unit string, limit *float64, value float64) {
		b.record(figure{Name: fmt.Sprintf("Pools, reconciles of %v: %s", work, what), Unit: unit, AtMost: limit}, value)
	}
	ring, flag := newRing(ringName, namespace), "--work="+work.String()
	ring.Spec.Cache, ring.Spec.NamespaceSelector = v1alpha1.CacheWhole, nil
	f, sharder := b.newFleet(), b.startRing(ring)
	f.add(flag)
	f.add(flag)
	f.settle()
	pool := b.startSubject(flag, "--ring="+ringName, "--shard-name=pool", "--pool=pool=tenant")
	b.pause(5 * time.Second)

	for range b.repeats {
		calm := f.othersBeside(work, 1)
		record("change to end of reconcile for the others, with no flood, p99", "ms", nil, calm)
		record("beside a flood that is in no pool, against that", "×", nil, f.othersBeside(work, 100)/calm)
		b.record(labelTime, b.labelTenant(`"tenant"`, pool))
		record("beside a flood that is in a pool, against that", "×", limit, f.othersBeside(work, 100)/calm)
		b.record(labelTime, b.labelTenant("null", f.all()...))
	}
	pool.Terminate()
	f.stop()
	b.retire(sharder)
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

// othersBeside returns the other tenants' p99 in milliseconds, while the tenant makes so many times its usual changes.
func (f *fleet) othersBeside(work time.Duration, times int) float64 {
	lasts, gap := 160*work, 10*work/time.Duration(times)
	f.stats(f.all()...)
	began := time.Now()
	sent := f.probingEvery(work*2/5, func() {
		var changes errgroup.Group
		for i := range int(lasts / gap) {
			changes.Go(func() error {
				secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: tenant + strconv.Itoa(i%tenantSecrets)}}
				return f.cluster.Client.Patch(f.ctx, secret, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, subject.SentAt, time.Now().UnixNano())))
			})
			f.pause(time.Until(began.Add(time.Duration(i+1) * gap)))
		}
		check(changes.Wait())
	})
	f.pause(40 * work)
	changes := slices.DeleteFunc(f.stats(f.all()...).Changes, func(c subject.Change) bool { return strings.HasPrefix(c.Secret, tenant) })
	longestWait(changes, began, sent)
	return 1000 * quantile(waits(changes, began, everyChange), 0.99)
}
