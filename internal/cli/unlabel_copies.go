package cli

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// copies has, for each value of the label, the namespaces in which a pod template has it.
type copies map[string]sets.Set[string]

// need reports whether an object must keep its label: it is one of the copies, or may be their source.
func (c copies) need(namespace, value string) bool {
	return c[value].Has(namespace) || namespace == "" && c[value].Len() > 0
}

// findCopies fills in u.copies. A user who may not list a templated resource cannot unlabel it either.
func (u *unlabeller) findCopies(ctx context.Context) error {
	u.copies = copies{}
	for _, resource := range placement.Templated {
		err := u.cluster.eachPage(ctx, resource.WithVersion("v1"), u.doc.Label, func(page []metav1.PartialObjectMetadata) error {
			for i := range page {
				if obj := &page[i]; placement.Copied(obj, u.doc.Label) {
					value := obj.Labels[u.doc.Label]
					if u.copies[value] == nil {
						u.copies[value] = sets.New[string]()
					}
					u.copies[value].Insert(obj.Namespace)
					u.doc.Copy = cmp.Or(u.doc.Copy, fmt.Sprintf("%s %s/%s", resource, obj.Namespace, obj.Name))
				}
			}
			return nil
		})
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("looking for copies of the label in %s: %w", resource, err)
		}
	}
	return nil
}
