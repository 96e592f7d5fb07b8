package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	// ServiceName names the Service, in the sharder's namespace, that leads to the webhook on port 443.
	ServiceName = "ringshard-webhook"

	configurationPrefix  = "ringshard-"
	configurationManager = "ringshard-webhook"
	// digestAnnotation sums up what the sharder last wrote, so that its own changes can be told from others'.
	digestAnnotation = "ringshard.dev/webhooks-digest"
	timeoutSeconds   = 3
)

// ConfigurationName returns the name of a ring's MutatingWebhookConfiguration.
func ConfigurationName(ring string) string { return configurationPrefix + ring }

// SkippedNamespaces returns the namespaces that must work without waiting for a sharder that runs
// in the given namespace. The labeller labels their objects.
func SkippedNamespaces(own string) []string {
	return []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, own}
}

// The right to write them is in config/rbac/share.yaml, which an installation can leave out.
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,verbs=get;list;watch

// configure makes the ring's configuration what it should be, and before it the one against copies.
func (c *reconciler) configure(ctx context.Context, ring *v1alpha1.ControllerRing, resolved *placement.Ring) error {
	// The garbage collector removes it if the sharder is uninstalled first.
	owner := metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ControllerRing", Name: ring.Name, UID: ring.UID, Controller: new(true)}
	return errors.Join(c.configureCopies(ctx), c.keep(ctx, ConfigurationName(ring.Name), ring.Name, owner, c.webhooks(ring, resolved)))
}

// keep makes one configuration what it should be. ring is the value of its label.
func (c *reconciler) keep(ctx context.Context, name, ring string, owner metav1.OwnerReference, hooks []admissionregistrationv1.MutatingWebhook) error {
	found := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}
	err := c.live.Get(ctx, client.ObjectKey{Name: name}, found)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return fmt.Errorf("reading MutatingWebhookConfiguration %s: %w", name, err)
	}
	text, err := json.Marshal(hooks)
	if err != nil {
		return err
	}
	digest := strconv.FormatUint(xxhash.Sum64(append(text, owner.UID...)), 36)

	wanted := found.DeepCopy()
	metav1.SetMetaDataLabel(&wanted.ObjectMeta, v1alpha1.LabelRing, ring)
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, digestAnnotation, digest)
	wanted.OwnerReferences, wanted.Webhooks = []metav1.OwnerReference{owner}, hooks
	if found.Annotations[digestAnnotation] == digest {
		acceptExemptions(wanted.Webhooks, found.Webhooks)
	}
	switch {
	case equality.Semantic.DeepEqual(found, wanted):
		return nil
	case c.writes.GivenUp(name, digest):
		err = undone.By(found, configurationManager)
	case missing:
		err = c.client.Create(ctx, wanted, client.FieldOwner(configurationManager))
	default:
		err = c.client.Update(ctx, wanted, client.FieldOwner(configurationManager))
	}
	if err != nil {
		return fmt.Errorf("writing MutatingWebhookConfiguration %s: %w", name, err)
	}
	c.writes.Made(name, digest)
	return nil
}

// acceptExemptions keeps the expressions that were added to a namespaceSelector. Some platforms add
// theirs to every webhook, and do so again if they are removed. The labeller covers those namespaces.
func acceptExemptions(wanted, found []admissionregistrationv1.MutatingWebhook) {
	for i := range min(len(wanted), len(found)) {
		ours, theirs := wanted[i].NamespaceSelector, found[i].NamespaceSelector
		if theirs != nil && !slices.ContainsFunc(ours.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
			return !slices.ContainsFunc(theirs.MatchExpressions, func(other metav1.LabelSelectorRequirement) bool { return reflect.DeepEqual(e, other) })
		}) {
			ours.MatchExpressions = theirs.MatchExpressions
		}
	}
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
	// This deletion is no other writer's.
	c.writes.Wanted(configuration.Name, "")
	return nil
}

// webhooks returns one webhook for the objects that carry the label, in any namespace, since a copy
// can land anywhere; and one for new objects that do not, in the selected namespaces alone. In this
// order, a label that the second sets does not call the first. Updates of objects outside the ring
// match neither, and so cost the API server no CEL. Nor does a new child that has a label: that is nearly
// always a shard's, and the labeller sees to the rest.
func (c *reconciler) webhooks(ring *v1alpha1.ControllerRing, resolved *placement.Ring) []admissionregistrationv1.MutatingWebhook {
	var all, main []schema.GroupResource
	for _, kind := range resolved.Kinds {
		if all = append(all, kind.Resource.GroupResource()); kind.Main {
			main = append(main, kind.Resource.GroupResource())
		}
	}
	if len(all) == 0 {
		return nil
	}
	hook := func(name string, namespaces *metav1.LabelSelector, label metav1.LabelSelectorOperator) admissionregistrationv1.MutatingWebhook {
		made := c.webhook(name, pathPrefix+ring.Name+"/"+name, namespaces)
		made.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: resolved.Label, Operator: label}}
		return made
	}
	labelled := hook(labelledHook, &metav1.LabelSelector{}, metav1.LabelSelectorOpExists)
	labelled.Rules = append(rulesFor(main, admissionregistrationv1.Create), rulesFor(all, admissionregistrationv1.Update)...)
	labelled.MatchConditions = matchConditions(resolved)
	hooks := []admissionregistrationv1.MutatingWebhook{labelled}
	if _, valid := resolved.NamespaceSelector.Requirements(); valid {
		unlabelled := hook(unlabelledHook, cmp.Or(ring.Spec.NamespaceSelector.DeepCopy(), &metav1.LabelSelector{}), metav1.LabelSelectorOpDoesNotExist)
		unlabelled.Rules = rulesFor(all, admissionregistrationv1.Create)
		hooks = append(hooks, unlabelled)
	}
	return hooks
}

// rulesFor has one rule for each API group, which keeps a large ring's configuration small.
func rulesFor(resources []schema.GroupResource, operations ...admissionregistrationv1.OperationType) (rules []admissionregistrationv1.RuleWithOperations) {
	ruleOf := map[string]int{}
	for _, resource := range resources {
		if i, ok := ruleOf[resource.Group]; ok {
			rules[i].Resources = append(rules[i].Resources, resource.Resource)
			continue
		}
		ruleOf[resource.Group] = len(rules)
		rules = append(rules, admissionregistrationv1.RuleWithOperations{
			Operations: operations,
			Rule: admissionregistrationv1.Rule{
				APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource},
				Scope: new(admissionregistrationv1.AllScopes),
			},
		})
	}
	return rules
}

// webhook spells out every default, so that what the API server stores compares equal.
func (c *reconciler) webhook(name, path string, namespaces *metav1.LabelSelector) admissionregistrationv1.MutatingWebhook {
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: SkippedNamespaces(c.namespace),
	})
	target := admissionregistrationv1.WebhookClientConfig{CABundle: c.certificates.Bundle()}
	if c.url != "" {
		target.URL = new(strings.TrimRight(c.url, "/") + path)
	} else {
		target.Service = &admissionregistrationv1.ServiceReference{Namespace: c.namespace, Name: ServiceName, Path: &path, Port: new(int32(443))}
	}
	return admissionregistrationv1.MutatingWebhook{
		Name:                    name + ".partition.ringshard.dev",
		ClientConfig:            target,
		NamespaceSelector:       namespaces,
		ObjectSelector:          &metav1.LabelSelector{},
		FailurePolicy:           new(admissionregistrationv1.Ignore),
		MatchPolicy:             new(admissionregistrationv1.Equivalent),
		SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
		ReinvocationPolicy:      new(admissionregistrationv1.NeverReinvocationPolicy),
		TimeoutSeconds:          new(int32(timeoutSeconds)),
		AdmissionReviewVersions: []string{"v1"},
	}
}
