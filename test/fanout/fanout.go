// Package fanout is the example that docs/adoption.md quotes. ServiceAccounts and Ingresses both refer
// to Secrets by name, and each is stamped with the versions of the Secrets that it refers to.
package fanout

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Stamp is the annotation with the resource versions of a dependent's Secrets.
const Stamp = "example.com/secret-versions"

const bySecret = "secretNames"

// Setup adds one controller for each dependent type.
func Setup(ctx context.Context, mgr ctrl.Manager) error {
	return errors.Join(
		follow(ctx, mgr, &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}, func(obj client.Object) (names []string) {
			for _, ref := range obj.(*corev1.ServiceAccount).ImagePullSecrets {
				names = append(names, ref.Name)
			}
			return names
		}),
		follow(ctx, mgr, &networkingv1.Ingress{}, &networkingv1.IngressList{}, func(obj client.Object) (names []string) {
			for _, tls := range obj.(*networkingv1.Ingress).Spec.TLS {
				names = append(names, tls.SecretName)
			}
			return names
		}),
	)
}

func follow(ctx context.Context, mgr ctrl.Manager, kind client.Object, list client.ObjectList, secrets client.IndexerFunc) error {
	d := &dependents{Client: mgr.GetClient(), kind: kind, list: list, secrets: secrets}
	if err := mgr.GetFieldIndexer().IndexField(ctx, kind, bySecret, secrets); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(kind).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(d.of)).
		Complete(d)
}

type dependents struct {
	client.Client
	kind    client.Object
	list    client.ObjectList
	secrets client.IndexerFunc
}

// of runs on every shard, and finds that shard's dependents.
func (d *dependents) of(ctx context.Context, secret client.Object) (requests []ctrl.Request) {
	list := d.list.DeepCopyObject().(client.ObjectList)
	err := d.List(ctx, list, client.InNamespace(secret.GetNamespace()), client.MatchingFields{bySecret: secret.GetName()})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not list a Secret's dependents")
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
		return nil
	})
	return requests
}

func (d *dependents) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj := d.kind.DeepCopyObject().(client.Object)
	if err := d.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var versions []string
	for _, name := range d.secrets(obj) {
		secret := &corev1.Secret{}
		if err := d.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: name}, secret); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		versions = append(versions, secret.ResourceVersion)
	}
	stamp := strings.Join(versions, ",")
	if obj.GetAnnotations()[Stamp] == stamp {
		return ctrl.Result{}, nil
	}
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{Stamp: stamp}))
	return ctrl.Result{}, d.Update(ctx, obj)
}
