package sharded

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

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/insides"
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

// rightsCheck asks the API server, at the start, whether the shard has the rights that it needs. Its
// requests would name the missing ones only one at a time, and some only once it holds partitions.
type rightsCheck struct {
	reviews authorizationclient.SelfSubjectAccessReviewInterface
	// leader is the leader Lease, if the shard holds it with its own credentials.
	leader client.ObjectKey
	// sorted is closed once the controllers are known.
	sorted chan struct{}
	// verdict is nil until there is one.
	verdict atomic.Pointer[verdict]
}

type verdict struct {
	lacking error
	// final says that the rights on Leases are among those that were checked.
	final bool
}

func newRightsCheck(config *rest.Config) (*rightsCheck, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS = nil, -1
	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &rightsCheck{reviews: authorization.SelfSubjectAccessReviews(), sorted: make(chan struct{})}, nil
}

// waiting returns why the shard may not join, or nil.
func (r *rightsCheck) waiting() error {
	if v := r.verdict.Load(); v != nil && (v.final || v.lacking != nil) {
		return v.lacking
	}
	return errors.New("the shard is checking its rights")
}

// checkRights returns when nothing is lacking and the controllers have synced, or ctx has ended.
func (s *Shard) checkRights(ctx context.Context) {
	r, granted, logged := s.rights, sets.New[right](), ""
	for sorted, slow := r.sorted, false; ; {
		needed := slices.Concat(
			rightsTo(v1alpha1.GroupVersion.WithResource("controllerrings").GroupResource(), "", s.identity.Ring, "list", "watch"),
			rightsTo(v1alpha1.GroupVersion.WithResource("ringassignments").GroupResource(), "", s.identity.Ring, "list", "watch"))
		var unsynced []client.Object
		if sorted == nil {
			namespace := s.layouts.Current().Source.Spec.LeaseNamespace
			needed = append(needed, leaseRights(namespace, protocol.LeaseName(s.identity.Ring, s.identity.Name))...)
			if r.leader.Name != "" {
				needed = append(needed, leaseRights(cmp.Or(r.leader.Namespace, namespace), r.leader.Name)...)
			}
			unsynced = s.unsynced()
		}
		// A watch that syncs has proved its rights, and there can be thousands.
		if slow {
			needed = append(needed, s.watchRights(unsynced)...)
		}
		lacking := describe(r.denied(ctx, needed, granted))
		r.verdict.Store(&verdict{lacking: lacking, final: sorted == nil})
		s.member.Wake()
		if lacking == nil && sorted == nil && len(unsynced) == 0 {
			return
		}
		if lacking != nil && lacking.Error() != logged {
			logged = lacking.Error()
			s.log.Error(lacking, "The shard cannot join")
		}
		select {
		case <-ctx.Done():
			return
		case <-sorted:
			sorted, slow = nil, lacking != nil
		case <-time.After(reviewPeriod):
			slow = true
		}
	}
}

// unsynced returns the types that are watched by controllers which have not synced.
func (s *Shard) unsynced() (types []client.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.controllers {
		if !c.synced && !c.late {
			types = append(types, c.watched...)
		}
	}
	return types
}

// watchRights leaves out what it cannot look up: the source of that watch says what is wrong.
func (s *Shard) watchRights(types []client.Object) (rights []right) {
	scope, err := insides.ScopeOf(s.router.Share.Cache)
	if err != nil {
		return nil
	}
	for _, obj := range types {
		gvk, _ := apiutil.GVKForObject(obj, s.router.Scheme)
		mapping, err := s.router.Mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
		if err != nil {
			continue
		}
		limits, own := scope.ByKind[gvk]
		if !own {
			limits = scope.Default
		}
		namespaces := slices.Collect(maps.Keys(limits.Namespaces))
		if len(namespaces) == 0 || mapping.Scope.Name() == meta.RESTScopeNameRoot {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			rights = append(rights, rightsTo(mapping.Resource.GroupResource(), namespace, "", "list", "watch")...)
		}
	}
	return rights
}

// denied adds the other rights to granted. A review that fails denies nothing.
func (r *rightsCheck) denied(ctx context.Context, needed []right, granted sets.Set[right]) (denied []right) {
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

// describe returns nil if nothing is denied.
func describe(denied []right) error {
	if len(denied) == 0 {
		return nil
	}
	verbs := map[string][]string{}
	for _, right := range denied {
		where := right.resource.String()
		if right.namespace != "" {
			where += " in namespace " + right.namespace
		}
		verbs[where] = append(verbs[where], right.verb)
	}
	var rules []string
	for _, where := range slices.Sorted(maps.Keys(verbs)) {
		rules = append(rules, strings.Join(sets.List(sets.New(verbs[where]...)), ", ")+" on "+where)
	}
	return fmt.Errorf("the shard lacks rights, which a role must give its service account: %s", strings.Join(rules, "; "))
}
