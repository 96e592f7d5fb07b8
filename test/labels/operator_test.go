package labels_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/pkg/shard"
)

// program is a way to run an operator.
type program string

const (
	unsharded program = "unsharded, with no ring"
	unaware   program = "unsharded, under a ring"
	oneLine   program = "two shards on shard.NewManager"
	underRun  program = "two replicas with the selectors that ringshard run would give them"
)

// operator reconciles Secrets, and knows nothing of Ringshard.
type operator struct {
	owns        client.Object
	ownsOptions []builder.OwnsOption
	reconcile   func(context.Context, client.Client, *corev1.Secret) error
}

// running is an operator's replicas.
type running struct {
	stop func()
	// outcomes has the last error for each Secret, which may be nil.
	outcomes sync.Map
}

// reconciled returns how many Secrets were last reconciled with success, and the errors of the others.
func (r *running) reconciled() (count int, err error) {
	r.outcomes.Range(func(_, outcome any) bool {
		if failure, failed := outcome.(error); failed {
			err = errors.Join(err, failure)
		} else {
			count++
		}
		return true
	})
	return count, err
}

func (w *world) start(p program, op operator) *running {
	GinkgoHelper()
	replicas := []string{"a", "b"}
	if p == unsharded || p == unaware {
		replicas = replicas[:1]
	}
	r := &running{}
	var managers sync.WaitGroup
	life, cancel := context.WithCancel(ctx)
	r.stop = func() { cancel(); managers.Wait() }
	DeferCleanup(r.stop)
	for i, name := range replicas {
		mgr := w.manager(p, name, i)
		reconciler := reconcile.AsReconciler(mgr.GetClient(), secretReconciler(func(ctx context.Context, secret *corev1.Secret) error {
			if secret.DeletionTimestamp != nil {
				return nil
			}
			err := op.reconcile(ctx, mgr.GetClient(), secret)
			r.outcomes.Store(secret.Name, err)
			return err
		}))
		Expect(ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(op.owns, op.ownsOptions...).Complete(reconciler)).To(Succeed())
		managers.Go(func() {
			defer GinkgoRecover()
			Expect(mgr.Start(life)).To(Succeed())
		})
	}
	return r
}

func (w *world) manager(p program, name string, index int) ctrl.Manager {
	GinkgoHelper()
	opts := ctrl.Options{
		Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{w.name: {}}},
	}
	var mgr ctrl.Manager
	var err error
	if p == underRun {
		half := partition.First(int(w.spec.Partitions) / 2)
		opts.Cache.DefaultLabelSelector, err = labels.Parse([]partition.Set{half, partition.First(int(w.spec.Partitions)).Minus(half)}[index].Selector(w.label()))
		Expect(err).NotTo(HaveOccurred())
	}
	if p == oneLine {
		mgr, err = shard.NewManager(cluster.Config, opts, shard.Options{Ring: w.name, Name: name})
	} else {
		mgr, err = ctrl.NewManager(cluster.Config, opts)
	}
	Expect(err).NotTo(HaveOccurred())
	return mgr
}

type secretReconciler func(context.Context, *corev1.Secret) error

func (f secretReconciler) Reconcile(ctx context.Context, secret *corev1.Secret) (ctrl.Result, error) {
	return ctrl.Result{}, f(ctx, secret)
}

// habit says where an operator puts its object's labels. Elsewhere it puts only app=<name>.
type habit struct{ metadata, template, selector bool }

func labelsFor(secret *corev1.Secret, copied bool) map[string]string {
	if copied {
		return maps.Clone(secret.Labels)
	}
	return map[string]string{"app": secret.Name}
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}
}

// operator makes one child of each of the resources, and writes its labels again in every reconcile.
func (h habit) operator(children ...resource) operator {
	return operator{owns: &appsv1.Deployment{}, reconcile: func(ctx context.Context, c client.Client, secret *corev1.Secret) (err error) {
		for _, r := range children {
			child, mutate := h.child(r, secret)
			child.SetNamespace(secret.Namespace)
			child.SetName(secret.Name)
			_, failure := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
				child.SetLabels(labelsFor(secret, h.metadata))
				mutate()
				return controllerutil.SetControllerReference(secret, child, c.Scheme())
			})
			if failure != nil && !apierrors.IsAlreadyExists(failure) {
				err = errors.Join(err, failure)
			}
		}
		return err
	}}
}

func (h habit) child(r resource, secret *corev1.Secret) (_ client.Object, mutate func()) {
	of := func(copied bool) map[string]string {
		return labels.Merge(labelsFor(secret, copied), labels.Set{"part": r.Resource})
	}
	fill := func(selector **metav1.LabelSelector, template *corev1.PodTemplateSpec) {
		*selector, template.Labels = &metav1.LabelSelector{MatchLabels: of(h.selector)}, of(h.template)
		if template.Spec.Containers == nil {
			template.Spec = podSpec()
		}
	}
	switch r {
	case deployments:
		d := &appsv1.Deployment{}
		return d, func() { fill(&d.Spec.Selector, &d.Spec.Template) }
	case statefulSets:
		s := &appsv1.StatefulSet{}
		return s, func() { fill(&s.Spec.Selector, &s.Spec.Template) }
	case jobs:
		j := &batchv1.Job{}
		return j, func() {
			if j.Spec.Template.Labels = labels.Merge(j.Spec.Template.Labels, of(h.template)); j.UID == "" {
				j.Spec.Template.Spec = podSpec()
				j.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			}
		}
	case services:
		s := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		return s, func() { s.Spec.Selector = labelsFor(secret, h.selector) }
	default:
		panic(fmt.Sprint("no child for ", r))
	}
}
