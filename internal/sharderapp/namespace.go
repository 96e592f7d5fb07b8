package sharderapp

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const firstRequestTimeout = 10 * time.Second

// ensureNamespace creates the namespace of a sharder that runs outside the cluster. In a pod it exists.
// It makes the first requests, and so waits for an API server that is away: the kubelet's back-off
// could keep a sharder that exits down for minutes longer than the outage.
func ensureNamespace(ctx context.Context, config *rest.Config, name string) error {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, firstRequestTimeout)
		defer cancel()
		if err := refuseOldServer(ctx, core.RESTClient()); err != nil {
			return false, err
		}
		switch _, err := core.Namespaces().Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			_, err = core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			if client.IgnoreAlreadyExists(err) != nil {
				return false, fmt.Errorf("namespace %s does not exist; create it, or name another with --namespace: %w", name, err)
			}
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return false, fmt.Errorf("reading namespace %s: %w", name, err)
		case err != nil:
			log.FromContext(ctx).Error(err, "Waiting for the API server")
			return false, nil
		}
		return true, nil
	})
}
