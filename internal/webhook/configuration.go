package webhook

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	// ServiceName names the Service, in the sharder's namespace, that leads to the webhook on port 443.
	ServiceName = "ringshard-webhook"

	configurationPrefix = "ringshard-"
	timeoutSeconds      = 3
)

// ConfigurationName returns the name of a ring's MutatingWebhookConfiguration.
func ConfigurationName(ring string) string { return configurationPrefix + ring }

// SkippedNamespaces returns the namespaces that must work without waiting for a sharder that runs
// in the given namespace. The labeller labels their objects.
func SkippedNamespaces(own string) []string {
	return []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, own}
}

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,verbs=get;list;watch;create;update;delete

// configure makes the ring's configuration what it should be.
func (c *reconciler) configure(ctx context.Context, ring *v1alpha1.ControllerRing, resolved *placement.Ring) error {
	name := ConfigurationName(ring.Name)
	found := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}
	err := c.live.Get(ctx, client.ObjectKey{Name: name}, found)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return fmt.Errorf("reading MutatingWebhookConfiguration %s: %w", name, err)
	}

	wanted := found.DeepCopy()
	metav1.SetMetaDataLabel(&wanted.ObjectMeta, v1alpha1.LabelRing, ring.Name)
	// The garbage collector removes it if the sharder is uninstalled first.
	wanted.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerRing", Name: ring.Name, UID: ring.UID, Controller: new(true),
	}}
	wanted.Webhooks = c.webhooks(ring, resolved)
	switch {
	case missing:
		err = c.client.Create(ctx, wanted)
	case !equality.Semantic.DeepEqual(found, wanted):
		err = c.client.Update(ctx, wanted)
	}
	if err != nil {
		return fmt.Errorf("writing MutatingWebhookConfiguration %s: %w", name, err)
	}
	return nil
}

// unconfigure removes the ring's configuration, if it has one.
func (c *reconciler) unconfigure(ctx context.Context, ring string) error {
	configuration := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: ConfigurationName(ring)}}
	// A ring can be reconciled every few seconds, and a read leaves less in an audit log than a deletion.
	err := c.live.Get(ctx, client.ObjectKeyFromObject(configuration), configuration)
	if err == nil {
		err = c.client.Delete(ctx, configuration)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting MutatingWebhookConfiguration %s: %w", configuration.Name, err)
	}
	return nil
}

// webhooks returns one webhook for the objects that carry the label, in any namespace, since a copy
// can land anywhere; and one for new objects that do not, in the selected namespaces alone. In this
// order, a label that the second sets does not call the first. Updates of objects outside the ring
// match neither, and so cost the API server no CEL.
func (c *reconciler) webhooks(ring *v1alpha1.ControllerRing, resolved *placement.Ring) []admissionregistrationv1.MutatingWebhook {
	if len(resolved.Kinds) == 0 {
		return nil
	}
	labelled := c.webhook(resolved, labelledHook, &metav1.LabelSelector{}, metav1.LabelSelectorOpExists, admissionregistrationv1.Create, admissionregistrationv1.Update)
	labelled.MatchConditions = matchConditions(resolved)
	hooks := []admissionregistrationv1.MutatingWebhook{labelled}
	if _, valid := resolved.NamespaceSelector.Requirements(); valid {
		namespaces := cmp.Or(ring.Spec.NamespaceSelector.DeepCopy(), &metav1.LabelSelector{})
		hooks = append(hooks, c.webhook(resolved, unlabelledHook, namespaces, metav1.LabelSelectorOpDoesNotExist, admissionregistrationv1.Create))
	}
	return hooks
}

// webhook spells out every default, so that what the API server stores compares equal.
func (c *reconciler) webhook(ring *placement.Ring, hook string, namespaces *metav1.LabelSelector, label metav1.LabelSelectorOperator,
	operations ...admissionregistrationv1.OperationType,
) admissionregistrationv1.MutatingWebhook {
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: SkippedNamespaces(c.namespace),
	})
	path := pathPrefix + ring.Name + "/" + hook
	target := admissionregistrationv1.WebhookClientConfig{CABundle: c.certificates.Bundle()}
	if c.url != "" {
		target.URL = new(strings.TrimRight(c.url, "/") + path)
	} else {
		target.Service = &admissionregistrationv1.ServiceReference{Namespace: c.namespace, Name: ServiceName, Path: &path, Port: new(int32(443))}
	}
	var rules []admissionregistrationv1.RuleWithOperations
	ruleOf := map[string]int{} // One rule for each API group keeps a large ring's configuration small.
	for _, kind := range ring.Kinds {
		if i, ok := ruleOf[kind.Group]; ok {
			rules[i].Resources = append(rules[i].Resources, kind.Resource.Resource)
			continue
		}
		ruleOf[kind.Group] = len(rules)
		rules = append(rules, admissionregistrationv1.RuleWithOperations{
			Operations: operations,
			Rule: admissionregistrationv1.Rule{
				APIGroups: []string{kind.Group}, APIVersions: []string{"*"}, Resources: []string{kind.Resource.Resource},
				Scope: new(admissionregistrationv1.AllScopes),
			},
		})
	}
	return admissionregistrationv1.MutatingWebhook{
		Name:                    hook + ".partition.ringshard.dev",
		ClientConfig:            target,
		Rules:                   rules,
		NamespaceSelector:       namespaces,
		ObjectSelector:          &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: ring.Label, Operator: label}}},
		FailurePolicy:           new(admissionregistrationv1.Ignore),
		MatchPolicy:             new(admissionregistrationv1.Equivalent),
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		ReinvocationPolicy:      new(admissionregistrationv1.NeverReinvocationPolicy),
		TimeoutSeconds:          new(int32(timeoutSeconds)),
		AdmissionReviewVersions: []string{"v1"},
	}
}
