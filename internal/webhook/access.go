package webhook

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// reviewBatch is how many resources are reviewed at once. The reviews end once so many rules are
// missing, since a message has room for no more.
const reviewBatch = 32

// +kubebuilder:rbac:groups=authorization.k8s.io,resources=selfsubjectaccessreviews,verbs=create

// missingRules returns rights on the ring's resources that the labeller needs and lacks. It asks about
// each API group as a whole first, which settles hundreds of resources at once.
func (c *reconciler) missingRules(ctx context.Context, ring *placement.Ring) ([]rbacv1.PolicyRule, error) {
	var groups, resources []rbacv1.PolicyRule
	verbsOf := map[string][]string{}
	for _, kind := range ring.Kinds {
		if verbsOf[kind.Group] == nil {
			verbsOf[kind.Group] = []string{"get", "list", "watch", "patch"}
			groups = append(groups, rbacv1.PolicyRule{APIGroups: []string{kind.Group}, Resources: []string{rbacv1.ResourceAll}, Verbs: verbsOf[kind.Group]})
		}
	}
	for batch := range slices.Chunk(groups, reviewBatch) {
		if err := c.dropAllowed(ctx, batch); err != nil {
			return nil, err
		}
	}
	for _, rule := range groups {
		verbsOf[rule.APIGroups[0]] = rule.Verbs
	}

	for _, kind := range ring.Kinds {
		resources = append(resources, rbacv1.PolicyRule{APIGroups: []string{kind.Group}, Resources: []string{kind.Resource.Resource}, Verbs: verbsOf[kind.Group]})
	}
	var missing []rbacv1.PolicyRule
	for batch := range slices.Chunk(resources, reviewBatch) {
		if err := c.dropAllowed(ctx, batch); err != nil {
			return nil, err
		}
		missing = append(missing, slices.DeleteFunc(batch, func(rule rbacv1.PolicyRule) bool { return len(rule.Verbs) == 0 })...)
		if len(missing) >= reviewBatch {
			break
		}
	}
	return missing, nil
}

// dropAllowed leaves in each rule the verbs that the sharder lacks.
func (c *reconciler) dropAllowed(ctx context.Context, rules []rbacv1.PolicyRule) error {
	var reviews errgroup.Group
	for i, rule := range rules {
		rules[i].Verbs = nil
		reviews.Go(func() error {
			for _, verb := range rule.Verbs {
				asked := &authorizationv1.ResourceAttributes{Verb: verb, Group: rule.APIGroups[0], Resource: rule.Resources[0]}
				review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
				if err := c.client.Create(ctx, review); err != nil {
					return fmt.Errorf("asking whether the sharder may %s %s in API group %q: %w", verb, rule.Resources[0], rule.APIGroups[0], err)
				}
				if !review.Status.Allowed {
					rules[i].Verbs = append(rules[i].Verbs, verb)
				}
			}
			return nil
		})
	}
	return reviews.Wait()
}
