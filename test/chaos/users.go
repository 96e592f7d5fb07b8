package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/chaos/checker"
)

const (
	population   = 120
	changePeriod = 100 * time.Millisecond
	// replicaLag is how many changes ago the oldest state is that a list for "any version" may get.
	replicaLag = 40
)

// users change the objects, straight at the API server.
type users struct {
	client  client.Client
	journal checker.Actor
	random  *rand.Rand

	live, deleted []string
	// stripped are the Secrets whose label the webhook did not put back, so that no shard need see their deletion.
	stripped sets.Set[string]
	// orphan is the ConfigMap of such a Secret, until it has been changed to bring about the reconcile.
	orphan string

	serial   int
	changes  int
	versions []string
	// oldVersion is the resourceVersion of replicaLag changes ago, or nil.
	oldVersion atomic.Pointer[string]
}

func newUsers(c client.Client, journal *checker.Journal, seed uint64) *users {
	return &users{client: c, journal: journal.Outside(), stripped: sets.New[string](), random: rand.New(rand.NewPCG(seed, 1))}
}

func (u *users) populate(ctx context.Context) error {
	for range population {
		if err := u.create(ctx); err != nil {
			return err
		}
	}
	u.changes = 0
	return nil
}

// work goes on through errors, since the API server is sometimes away.
func (u *users) work(ctx context.Context) {
	for sleep(ctx, changePeriod) {
		// Not cancelled with ctx, or the last change could land after the final check.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		if u.orphan == "" {
			_ = u.change(ctx)
		}
		if u.orphan != "" && client.IgnoreNotFound(u.spoil(ctx, u.orphan)) == nil {
			u.orphan = ""
		}
		cancel()
	}
}

func (u *users) change(ctx context.Context) error {
	u.serial++
	i := u.random.IntN(len(u.live))
	meta := metav1.ObjectMeta{Namespace: namespace, Name: u.live[i]}
	switch n := u.random.IntN(100); {
	case n < 20 && len(u.live) <= population:
		return u.create(ctx)
	case n < 20:
		err := u.journal.Delete("Secret/"+namespace+"/"+meta.Name, func() error { return u.client.Delete(ctx, &corev1.Secret{ObjectMeta: meta}) })
		if err == nil || apierrors.IsNotFound(err) {
			u.live, u.deleted = slices.Delete(u.live, i, i+1), append(u.deleted, meta.Name)
			u.changes++
		}
		if u.stripped.Has(meta.Name) {
			u.orphan = meta.Name
		}
		return err
	case n < 25:
		// While the webhook is away, this looks like a deletion on a shard's watch.
		secret, label := &corev1.Secret{ObjectMeta: meta}, v1alpha1.PartitionLabel(ring)
		err := u.patch(ctx, "Secret", secret, `{"metadata": {"labels": {%q: null}}}`, label)
		if !metav1.HasLabel(secret.ObjectMeta, label) {
			u.stripped.Insert(meta.Name)
		}
		return err
	case n < 30:
		return u.spoil(ctx, meta.Name)
	default:
		return u.patch(ctx, "Secret", &corev1.Secret{ObjectMeta: meta}, `{"stringData": {"value": %q}}`, strconv.Itoa(u.serial))
	}
}

// create sometimes uses the name that was deleted last.
func (u *users) create(ctx context.Context) error {
	u.serial++
	name := fmt.Sprintf("secret-%d", u.serial)
	if last := len(u.deleted) - 1; last >= 0 && u.random.IntN(4) == 0 {
		name, u.deleted = u.deleted[last], u.deleted[:last]
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		StringData: map[string]string{"value": strconv.Itoa(u.serial)},
	}
	err := u.write("Secret", secret, func() error { return u.client.Create(ctx, secret) })
	if err == nil {
		u.live = append(u.live, name)
	}
	return err
}

func (u *users) spoil(ctx context.Context, name string) error {
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	return u.patch(ctx, "ConfigMap", child, `{"data": {"value": %q}}`, "spoiled-"+strconv.Itoa(u.serial))
}

func (u *users) patch(ctx context.Context, kind string, obj client.Object, format, arg string) error {
	return u.write(kind, obj, func() error {
		return u.client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, arg)))
	})
}

func (u *users) write(kind string, obj client.Object, write func() error) error {
	if err := u.journal.Write(kind+"/"+namespace+"/"+obj.GetName(), obj, write); err != nil {
		return err
	}
	u.changes++
	if u.versions = append(u.versions, obj.GetResourceVersion()); len(u.versions) > replicaLag {
		u.oldVersion.Store(new(u.versions[0]))
		u.versions = u.versions[1:]
	}
	return nil
}
