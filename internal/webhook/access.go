package webhook

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// +kubebuilder:rbac:groups=authorization.k8s.io,resources=selfsubjectaccessreviews,verbs=create

// missingRules returns the rights on the ring's resources that the labeller needs and lacks.
func (c *reconciler) missingRules(ctx context.Context, ring *placement.Ring) ([]rbacv1.PolicyRule, error) {
	var missing []rbacv1.PolicyRule
	for _, kind := range ring.Kinds {
		rule := rbacv1.PolicyRule{APIGroups: []string{kind.Group}, Resources: []string{kind.Resource.Resource}}
		for _, verb := range []string{"get", "list", "watch", "patch"} {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: kind.Group, Resource: kind.Resource.Resource},
			}}
			if err := c.client.Create(ctx, review); err != nil {
				return nil, fmt.Errorf("asking whether the sharder may %s %s: %w", verb, kind.Resource.GroupResource(), err)
			}
			if !review.Status.Allowed {
				rule.Verbs = append(rule.Verbs, verb)
			}
		}
		if len(rule.Verbs) > 0 {
			missing = append(missing, rule)
		}
	}
	return missing, nil
}
