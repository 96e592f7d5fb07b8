// Package ringlookup looks up a ring's resources in the API server's discovery. A manager's RESTMapper
// will not do: it never forgets a resource, and a ring must notice when a CRD goes or changes.
package ringlookup

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// parallelReads is how many API groups are read at once.
const parallelReads = 8

// ErrDiscovery marks a look-up that failed, and so says nothing of whether a resource exists.
var ErrDiscovery = errors.New("discovery failed")

// Lookup reads discovery afresh at each call, for the API groups in question alone.
type Lookup struct {
	// Discovery is the REST client of a discovery client.
	Discovery rest.Interface
}

// Resolve is placement.Resolve on what the cluster serves now. The ring is nil with ErrDiscovery.
func (l Lookup) Resolve(ctx context.Context, ring *v1alpha1.ControllerRing) (*placement.Ring, error) {
	groups := sets.New[string]()
	for _, main := range ring.Spec.Resources {
		groups.Insert(main.Group)
		for _, controlled := range main.ControlledResources {
			groups.Insert(controlled.Group)
		}
	}
	served, err := l.groups(ctx, sets.List(groups))
	if err != nil {
		return nil, err
	}
	c := newCatalog(served)
	return placement.Resolve(ring, c, c.candidates...)
}

// Mapper returns a RESTMapper of the given API groups.
func (l Lookup) Mapper(ctx context.Context, groups ...string) (meta.RESTMapper, error) {
	served, err := l.groups(ctx, groups)
	if err != nil {
		return nil, err
	}
	return restmapper.NewDiscoveryRESTMapper(served), nil
}

func (l Lookup) groups(ctx context.Context, names []string) ([]*restmapper.APIGroupResources, error) {
	served, errs := make([]*restmapper.APIGroupResources, len(names)), make([]error, len(names))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, name := range names {
		reads.Go(func() error {
			served[i], errs[i] = l.group(ctx, name)
			return nil
		})
	}
	_ = reads.Wait() // The first error by name gives the same message each time.
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("%w for API group %q: %w", ErrDiscovery, names[i], err)
		}
	}
	return served, nil
}

func (l Lookup) group(ctx context.Context, name string) (*restmapper.APIGroupResources, error) {
	found := &restmapper.APIGroupResources{VersionedResources: map[string][]metav1.APIResource{}}
	root := "/apis"
	if name == "" {
		root = "/api"
		found.Group.PreferredVersion = metav1.GroupVersionForDiscovery{GroupVersion: "v1", Version: "v1"}
		found.Group.Versions = []metav1.GroupVersionForDiscovery{found.Group.PreferredVersion}
	} else if err := l.Discovery.Get().AbsPath(root, name).Do(ctx).Into(&found.Group); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, version := range found.Group.Versions {
		var list metav1.APIResourceList
		if err := l.Discovery.Get().AbsPath(root, version.GroupVersion).Do(ctx).Into(&list); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		found.VersionedResources[version.Version] = list.APIResources
	}
	return found, nil
}
