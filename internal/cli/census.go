package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// census counts a ring's objects by their labels, since those decide which shard sees them. Only an
// object without a usable label is placed, to tell whether it should have one. With cache Whole,
// every object is placed and no label counts.
func (c *cluster) census(ctx context.Context, spec *v1alpha1.ControllerRing) (*ringstatus.Census, error) {
	ring, problems, err := c.resolve(ctx, spec)
	if err != nil {
		return nil, err
	}
	census, reader := &ringstatus.Census{Problems: problems, ByNamespace: map[string]map[int]int{}}, c.newReader()
	for _, group := range ring.EmptyGroups {
		census.Problems = append(census.Problems, fmt.Sprintf("API group %s has no resource yet.", group))
	}
	for i := range ring.Kinds {
		kind := &ring.Kinds[i]
		count := ringstatus.Resource{Group: kind.Group, Resource: kind.Resource.Resource}
		err := c.eachPage(ctx, kind.Resource, "", func(page []metav1.PartialObjectMetadata) error {
			for j := range page {
				if p, ok := partition.ParseLabel(ring.LabelOf(&page[j]).Value); ok && p < ring.Partitions && !ring.Whole {
					census.ByPartition[p]++
					count.Labelled++
					continue
				}
				placed, err := ring.Place(ctx, kind, &page[j], reader)
				if err != nil {
					return err
				}
				switch {
				case placed.Excluded != "":
				case ring.Whole:
					namespace := placed.Root.Namespace
					if census.ByNamespace[namespace] == nil {
						census.ByNamespace[namespace] = map[int]int{}
					}
					census.ByNamespace[namespace][placed.Partition]++
					census.ByPartition[placed.Partition]++
					count.Placed++
				default:
					count.Unlabelled++
				}
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind.Resource.GroupResource(), err)
		}
		census.Resources = append(census.Resources, count)
	}
	return census, nil
}

// reader is a placement.Reader for one pass over some objects. A list comes sorted by namespace and
// name, so objects that share an owner mostly follow each other, and a small memory is enough.
type reader struct {
	objects metadata.Interface
	recent  *lru.Cache
}

func (c *cluster) newReader() *reader { return &reader{objects: c.objects, recent: lru.New(pageSize)} }

func (r *reader) Owner(ctx context.Context, ref placement.Ref, _ types.UID) (metav1.Object, error) {
	return r.get(ctx, ref.Kind.Resource, ref.Namespace, ref.Name)
}

func (r *reader) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := r.get(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", name)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return namespace.GetLabels(), nil
}

func (r *reader) get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (metav1.Object, error) {
	type answer struct {
		obj metav1.Object
		err error
	}
	key := [...]string{resource.String(), namespace, name}
	if known, ok := r.recent.Get(key); ok {
		return known.(answer).obj, known.(answer).err
	}
	obj, err := r.objects.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil || apierrors.IsNotFound(err) {
		r.recent.Add(key, answer{obj, err})
	}
	return obj, err
}
