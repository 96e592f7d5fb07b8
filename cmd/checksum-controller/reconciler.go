package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// reconciler knows nothing of sharding.
type reconciler struct {
	client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secret := &corev1.Secret{}
	if err := r.Get(ctx, req.NamespacedName, secret); err != nil || !secret.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	checksums := &corev1.ConfigMap{}
	checksums.Namespace, checksums.Name = secret.Namespace, "checksums-"+secret.Name
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, checksums, func() error {
		checksums.Data, checksums.BinaryData = map[string]string{}, nil
		for key, value := range secret.Data {
			checksums.Data[key] = fmt.Sprintf("%x", sha256.Sum256(value))
		}
		return ctrl.SetControllerReference(secret, checksums, r.Scheme())
	})
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return ctrl.Result{}, nil
	case apierrors.IsInvalid(err):
		// The Secret's name leaves no room for the prefix, for example. Trying again will not help.
		return ctrl.Result{}, reconcile.TerminalError(err)
	}
	return ctrl.Result{}, err
}
