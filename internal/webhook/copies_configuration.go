package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringqueue"
)

const (
	// copiesConfiguration comes with the first ring that labels. It outlasts the rings, as their labels do.
	copiesConfiguration = "ringshard"
	copiesPath          = "/copies"
)

var (
	// copiesRequest is not that of a ring.
	copiesRequest = ringqueue.Request("/" + copiesConfiguration)

	workloads = []schema.GroupResource{
		{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "statefulsets"}, {Group: "apps", Resource: "daemonsets"},
		{Group: "batch", Resource: "jobs"}, {Group: "batch", Resource: "cronjobs"}, {Resource: "replicationcontrollers"},
	}
	selectors = []schema.GroupResource{
		{Resource: "services"}, {Group: "policy", Resource: "poddisruptionbudgets"}, {Group: "networking.k8s.io", Resource: "networkpolicies"},
	}
	// labelMaps are where in a spec a copy calls the webhook, which then looks at all of it.
	labelMaps = []string{"selector", "selector.?matchLabels", "podSelector.?matchLabels", "template.?metadata.?labels", "jobTemplate.?spec.?template.?metadata.?labels"}
)

func (c *reconciler) configureCopies(ctx context.Context) error {
	// With this owner it goes when the sharder is uninstalled.
	namespace := &corev1.Namespace{}
	if err := c.live.Get(ctx, client.ObjectKey{Name: c.namespace}, namespace); err != nil {
		return fmt.Errorf("reading the sharder's namespace: %w", err)
	}
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}

	hook := c.webhook("copies", copiesPath, &metav1.LabelSelector{})
	// A new ReplicaSet must have its Deployment's template, whatever is in that, or another would be made.
	hook.Rules = slices.Concat(
		rulesFor(slices.Concat(workloads, selectors), admissionregistrationv1.Create, admissionregistrationv1.Update),
		rulesFor([]schema.GroupResource{{Group: "apps", Resource: "replicasets"}}, admissionregistrationv1.Update))
	var maps []string
	for _, path := range labelMaps {
		maps = append(maps, "o.?spec.?"+path+".orValue({})")
	}
	hook.MatchConditions = []admissionregistrationv1.MatchCondition{{Name: "has-a-copy", Expression: fmt.Sprintf(
		`[object, oldObject].exists(o, o != null && [%s].exists(m, m != null && m.exists(key, key.startsWith(%q))))`, strings.Join(maps, ", "), labelPrefix)}}

	c.copies.Lock()
	defer c.copies.Unlock()
	return c.keep(ctx, copiesConfiguration, "", owner, []admissionregistrationv1.MutatingWebhook{hook})
}

// reconcileCopies keeps the configuration if it exists, or if a ring has labels.
func (c *reconciler) reconcileCopies(ctx context.Context) error {
	var rings v1alpha1.ControllerRingList
	if err := c.client.List(ctx, &rings); err != nil {
		return err
	}
	err := c.live.Get(ctx, client.ObjectKey{Name: copiesConfiguration}, &admissionregistrationv1.MutatingWebhookConfiguration{})
	if apierrors.IsNotFound(err) && !slices.ContainsFunc(rings.Items, func(r v1alpha1.ControllerRing) bool { return len(r.Status.LabelledResources) > 0 }) {
		return nil
	}
	return c.configureCopies(ctx)
}
