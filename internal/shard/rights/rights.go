// Package rights asks the API server whether a shard has the rights that it needs. Its requests
// would name the missing ones only one at a time, and some only once it holds partitions.
package rights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/insides"
	"github.com/ringshard/ringshard/internal/shard/leaderlock"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

const (
	reviewPeriod  = 2 * time.Second
	reviewTimeout = 10 * time.Second
)

// right is one that the shard needs. Its namespace and name are empty for all.
type right struct {
	resource        schema.GroupResource
	verb            string
	namespace, name string
}

func rightsTo(resource schema.GroupResource, namespace, name string, verbs ...string) (rights []right) {
	for _, verb := range verbs {
		rights = append(rights, right{resource, verb, namespace, name})
	}
	return rights
}

func leaseRights(namespace, name string) []right {
	leases := coordinationv1.Resource("leases")
	return append(rightsTo(leases, namespace, name, "get", "update"), rightsTo(leases, namespace, "", "create")...)
}

// Check is that of one shard.
type Check struct {
	reviews authorizationclient.SelfSubjectAccessReviewInterface
	// verdict is nil until there is one.
	verdict atomic.Pointer[verdict]
}

// Shard says what needs rights.
type Shard struct {
	Identity membership.Options
	Manager  cluster.Cluster
	// Cache is the one that the program has made.
	Cache cache.Cache
	// Leader is the leader Lease, or empty.
	Leader client.ObjectKey
	// Sorted is closed once the controllers are known. The functions below are asked only then.
	Sorted         <-chan struct{}
	LeaseNamespace func() string
	// Elects says that there is something to run as leader, and WatchesNamespaces that the ring's selector needs that.
	Elects, WatchesNamespaces func() bool
	// Unsynced returns the types that are watched by controllers which have not synced.
	Unsynced func() []client.Object
	// Changed is called after each new verdict.
	Changed func()
	Log     logr.Logger
}

type verdict struct {
	// rules are the missing rights, for people.
	rules string
	// final says that the rights on Leases are among those that were checked.
	final bool
}

func (v *verdict) lacking() error {
	if v.rules == "" {
		return nil
	}
	return fmt.Errorf("the shard lacks rights, which a role must give its service account: %s", v.rules)
}

// New returns a Check that has no verdict yet.
func New(config *rest.Config) (*Check, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS = nil, -1
	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Check{reviews: authorization.SelfSubjectAccessReviews()}, nil
}

// Lacking names the missing rights. asked is false until there is a verdict.
func (r *Check) Lacking() (asked bool, _ error) {
	if v := r.verdict.Load(); v != nil {
		return true, v.lacking()
	}
	return false, nil
}

// Rules names the missing rights, or is empty.
func (r *Check) Rules() string { return cmp.Or(r.verdict.Load(), &verdict{}).rules }

// MayWatch reports whether the shard may list and watch a resource in all namespaces.
func (r *Check) MayWatch(ctx context.Context, resource schema.GroupResource) bool {
	return len(r.denied(ctx, rightsTo(resource, "", "", "list", "watch"), sets.New[right]())) == 0
}

// Waiting returns why the shard may not join, or nil.
func (r *Check) Waiting() error {
	if v := r.verdict.Load(); v != nil && (v.final || v.rules != "") {
		return v.lacking()
	}
	return errors.New("the shard is checking its rights")
}

// Run returns when ctx has ended, since the ring and the program can come to need more. It asks for no right again that was granted.
func (r *Check) Run(ctx context.Context, s Shard) {
	granted := sets.New[right]()
	for sorted, slow := s.Sorted, false; ; {
		needed := slices.Concat(
			rightsTo(v1alpha1.GroupVersion.WithResource("controllerrings").GroupResource(), "", s.Identity.Ring, "list", "watch"),
			rightsTo(v1alpha1.GroupVersion.WithResource("ringassignments").GroupResource(), "", s.Identity.Ring, "list", "watch"))
		if s.Identity.Embedded() {
			needed = rightsTo(coordinationv1.Resource("leases"), s.Identity.EmbeddedIn, "", "get", "list", "watch", "create", "update", "patch", "delete")
		}
		var unsynced []client.Object
		if sorted == nil {
			namespace := s.LeaseNamespace()
			needed = append(needed, leaseRights(namespace, protocol.LeaseName(s.Identity.Ring, s.Identity.Name))...)
			if namespace = cmp.Or(s.Leader.Namespace, namespace); s.Leader.Name != "" {
				needed = append(needed, leaseRights(namespace, s.Leader.Name)...)
			}
			if s.Leader.Name != "" && s.Elects() {
				needed = append(needed, leaseRights(namespace, s.Leader.Name+leaderlock.SingletonsSuffix)...)
			}
			if s.WatchesNamespaces() {
				needed = append(needed, rightsTo(schema.GroupResource{Resource: "namespaces"}, "", "", "list", "watch")...)
			}
			unsynced = s.Unsynced()
		}
		// A watch that syncs has proved its rights, and there can be thousands.
		if slow {
			needed = append(needed, s.watchRights(unsynced)...)
		}
		now := &verdict{rules: describe(r.denied(ctx, needed, granted)), final: sorted == nil}
		if before := r.verdict.Swap(now); before == nil || *before != *now {
			if s.Changed(); now.rules != "" {
				s.Log.Error(now.lacking(), "The shard cannot work")
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-sorted:
			sorted, slow = nil, now.rules != ""
		case <-time.After(reviewPeriod):
			slow = true
		}
	}
}

// watchRights leaves out what it cannot look up: the source of that watch says what is wrong.
func (s *Shard) watchRights(types []client.Object) (rights []right) {
	for _, obj := range types {
		gvk, _ := apiutil.GVKForObject(obj, s.Manager.GetScheme())
		mapping, err := s.Manager.GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		if err != nil {
			continue
		}
		namespaces := insides.NamespacesOf(s.Cache, gvk)
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			rights = append(rights, rightsTo(mapping.Resource.GroupResource(), namespace, "", "list", "watch")...)
		}
	}
	return rights
}

// denied adds the other rights to granted. A review that fails denies nothing.
func (r *Check) denied(ctx context.Context, needed []right, granted sets.Set[right]) (denied []right) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	open := sets.New(needed...).Difference(granted).UnsortedList()
	refused := make([]bool, len(open))
	workqueue.ParallelizeUntil(ctx, 8, len(open), func(i int) {
		review, err := r.reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: open[i].verb, Group: open[i].resource.Group, Resource: open[i].resource.Resource, Namespace: open[i].namespace, Name: open[i].name,
			},
		}}, metav1.CreateOptions{})
		refused[i] = err == nil && !review.Status.Allowed
	})
	for i, right := range open {
		if refused[i] {
			denied = append(denied, right)
		} else {
			granted.Insert(right)
		}
	}
	return denied
}

// describe names each Lease, since a role may have resourceNames that leave it out.
func describe(denied []right) string {
	verbs := map[string][]string{}
	for _, right := range denied {
		where := right.resource.String()
		if right.namespace != "" {
			where += " in namespace " + right.namespace
		}
		if right.namespace != "" && right.name != "" {
			where += " named " + right.name
		}
		verbs[where] = append(verbs[where], right.verb)
	}
	var rules []string
	for _, where := range slices.Sorted(maps.Keys(verbs)) {
		rules = append(rules, strings.Join(sets.List(sets.New(verbs[where]...)), ", ")+" on "+where)
	}
	return strings.Join(rules, "; ")
}
