package webhook

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/ringlookup"
	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// The reasons of the Ready condition.
const (
	ReasonLabelled         = "Labelled"
	ReasonNoLabelsNeeded   = protocol.ReasonNoLabelsNeeded
	ReasonLabelling        = "Labelling"
	ReasonNoLeaseNamespace = "LeaseNamespaceMissing"
	ReasonInvalidSelector  = "InvalidSelector"
	ReasonUnknownResource  = "UnknownResource"
	ReasonDiscoveryFailed  = "DiscoveryFailed"
	ReasonMissingRBAC      = "MissingRBAC"
	ReasonWebhookFailed    = "WebhookConfigurationFailed"
	ReasonLabellingFailed  = "LabellingFailed"
)

// maxCause keeps a message, whose cause can quote any text, within the API's limit.
const maxCause = 4096

// maxRefusal is less, since the API server lists every right that it misses.
const maxRefusal = 400

// findings are what one reconcile learned of a ring.
type findings struct {
	resolveErr   error
	namespaceErr error
	missingRules []rbacv1.PolicyRule
	webhookErr   error
	labelling    labeller.Status
	// labelled are the resources whose objects may carry the label.
	labelled []string
	// cache is the mode that the shards work in. whole says that it is Whole and is to stay so, which needs no labels.
	cache       v1alpha1.Cache
	whole       bool
	emptyGroups []string
}

// broken reports whether there is a fault whose end nothing would announce.
func (f findings) broken() bool {
	return f.resolveErr != nil || f.namespaceErr != nil || len(f.missingRules) > 0 || f.webhookErr != nil
}

// currentReady returns the Ready condition if it is that of the ring's generation, or else nil.
func currentReady(ring *v1alpha1.ControllerRing) *metav1.Condition {
	if ready := meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == ring.Generation {
		return ready
	}
	return nil
}

func (f findings) condition(ring *v1alpha1.ControllerRing) metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: ring.Generation}
	explain := func(reason string, cause error, fix string) metav1.Condition {
		ready.Reason = reason
		ready.Message = fmt.Sprintf("%.*s. %s", maxCause, strings.ReplaceAll(cause.Error(), "\n", "; "), fix)
		return ready
	}
	switch {
	case errors.Is(f.resolveErr, ringlookup.ErrDiscovery):
		return explain(ReasonDiscoveryFailed, f.resolveErr, "Check the group's APIService")
	case errors.Is(f.resolveErr, placement.ErrInvalidSelector):
		return explain(ReasonInvalidSelector, f.resolveErr, "Correct the selector; until then no label is set or removed")
	case f.resolveErr != nil:
		return explain(ReasonUnknownResource, f.resolveErr, "Install its CustomResourceDefinition, or give the group and plural name that `kubectl api-resources` shows")
	case f.namespaceErr != nil:
		return explain(ReasonNoLeaseNamespace, f.namespaceErr, "Create it, or delete the ring and create it again with the namespace of the shards")
	case len(f.missingRules) > 0:
		return explain(ReasonMissingRBAC, fmt.Errorf("the sharder lacks these rules: %s", formatRules(f.missingRules)),
			fmt.Sprintf(`Add them to a ClusterRole labelled %s: "true"`, v1alpha1.LabelAggregateToSharder))
	case f.webhookErr != nil:
		return explain(ReasonWebhookFailed, f.webhookErr, "Check the sharder's rights and the cluster's admission policies")
	case f.labelling.Err != nil:
		return explain(ReasonLabellingFailed, f.labelling.Err, "The sharder keeps trying; remove what refuses or undoes its requests, or use cache Whole, which needs no label")
	}

	if !f.whole && (!f.labelling.Audited || f.labelling.Unlabelling) {
		// A new leader audits again, which casts no doubt on what the last one finished.
		if last := currentReady(ring); last != nil && last.Reason == ReasonLabelled {
			return *last
		}
		ready.Reason, ready.Message = ReasonLabelling, "Existing objects are being labelled"
		return ready
	}
	ready.Status = metav1.ConditionTrue
	switch err := f.labelling.UnlabelErr; {
	case f.whole && err != nil:
		explain(ReasonNoLabelsNeeded, fmt.Errorf("cache Whole needs no labels, but objects keep those from Share, which do no harm: %w", err),
			"To remove them, let the sharder get, list and patch those resources until this message goes")
	case f.whole && len(f.labelled) > 0:
		ready.Reason, ready.Message = ReasonNoLabelsNeeded, "Cache Whole needs no labels, and those from Share are being removed"
	case f.whole:
		ready.Reason, ready.Message = ReasonNoLabelsNeeded, "Cache Whole needs no webhook and no labels"
	case err != nil:
		explain(ReasonLabelled, fmt.Errorf("the ring's objects are labelled, but a resource that left it keeps the label: %w", err),
			"Let the sharder get, list and patch that resource until this message goes")
	default:
		ready.Reason, ready.Message = ReasonLabelled, "The webhook is in place and existing objects are labelled"
	}
	if refused := slices.Sorted(maps.Keys(f.labelling.Refused)); len(refused) > 0 {
		ready.Message += fmt.Sprintf(". Some objects of %.*s cannot be labelled, so every shard watches all that have no label, but for those under `ringshard run`, which do not see them. The first: %.*s",
			maxCause, strings.Join(refused, ", "), maxRefusal, strings.Join(strings.Fields(f.labelling.Refused[refused[0]].Error()), " "))
	}
	if len(f.emptyGroups) > 0 {
		ready.Message += fmt.Sprintf(". These API groups have no resource yet: %.*s. Install their CustomResourceDefinitions, or check the spelling",
			maxCause, strings.Join(f.emptyGroups, ", "))
	}
	return ready
}

// formatRules returns YAML that can be pasted as a ClusterRole's rules.
func formatRules(rules []rbacv1.PolicyRule) string {
	var texts []string
	for _, rule := range rules {
		texts = append(texts, fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%s]}", rule.APIGroups[0], rule.Resources[0], strings.Join(rule.Verbs, ", ")))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
