package labeller

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/kube/watcherr"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	watchTimeout = 10 * time.Minute
	// A watch is reported as failing only once it has failed this often in a row.
	watchFailuresToReport = 3
)

// watchBackoff stays short, since objects go unlabelled for as long once the API server is back.
var watchBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 2 * time.Second}

func (r *Run) watched() []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, kind := range r.ring.Kinds {
		resources = append(resources, kind.Resource)
	}
	if !r.ring.NamespaceSelector.Empty() && !slices.Contains(resources, namespaces) {
		resources = append(resources, namespaces)
	}
	return resources
}

// watch follows a resource until ctx ends. Whenever it has to start afresh it asks for an audit, and
// then calls started. client-go's RetryWatcher would hide that the resource is gone.
func (r *Run) watch(ctx context.Context, resource schema.GroupVersionResource, started func()) {
	defer started()
	var version string
	for backoff, failures := watchBackoff, 0; ctx.Err() == nil; {
		var err error
		if version == "" {
			if version, err = r.currentVersion(ctx, resource); err == nil {
				r.backlog.moved(metav1.NamespaceAll)
				started()
			}
		}
		if err == nil {
			err = r.follow(ctx, resource, &version)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			backoff, failures = watchBackoff, 0
		case watcherr.Expired(err):
			version = ""
		default:
			log.FromContext(ctx).V(1).Info("Watch failed", "resource", resource.GroupResource(), "error", err)
			if apierrors.IsNotFound(err) {
				version = ""
			}
			// An API server that cannot be reached says nothing about the ring.
			if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
				break
			}
			if failures++; failures >= watchFailuresToReport {
				r.setWatchErr(resource, fmt.Errorf("watching %s: %w", resource.GroupResource(), err))
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

func (r *Run) currentVersion(ctx context.Context, resource schema.GroupVersionResource) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := r.objects.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	return list.ResourceVersion, nil
}

// follow handles the events of one watch request, and moves version along.
func (r *Run) follow(ctx context.Context, resource schema.GroupVersionResource, version *string) error {
	timeout := wait.Jitter(watchTimeout, 0.5)
	ctx, cancel := context.WithTimeout(ctx, timeout+requestTimeout)
	defer cancel()
	events, err := r.objects.Resource(resource).Watch(ctx, metav1.ListOptions{
		ResourceVersion: *version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(timeout.Seconds())),
	})
	if err != nil {
		return err
	}
	defer events.Stop()
	r.setWatchErr(resource, nil)

	var kind *placement.Kind
	if i := slices.IndexFunc(r.ring.Kinds, func(k placement.Kind) bool { return k.Resource == resource }); i >= 0 {
		kind = &r.ring.Kinds[i]
	}
	for event := range events.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		*version = obj.ResourceVersion
		if event.Type == watch.Bookmark {
			continue
		}
		state := &obj.ObjectMeta
		if event.Type == watch.Deleted {
			state = nil
		}
		if resource == namespaces {
			r.owners.observe(placement.Ref{Kind: r.owners.namespaceKind, Name: obj.Name}, state)
		}
		if kind != nil {
			r.owners.observe(placement.Ref{Kind: kind, Namespace: obj.Namespace, Name: obj.Name}, state)
			r.triage(ctx, kind, event.Type, obj)
		}
	}
	return nil
}

// triage keeps an object only if its label is wrong, or it would take a read to tell.
func (r *Run) triage(ctx context.Context, kind *placement.Kind, event watch.EventType, obj *metav1.PartialObjectMetadata) {
	if event != watch.Deleted {
		v, err := r.judge(ctx, kind, obj, reader{owners: r.owners, cachedOnly: true})
		if v.wanted != v.current || err != nil && !r.onItsWayOut(kind, obj) {
			obj.Annotations, obj.ManagedFields = nil, nil
			r.backlog.add(item{kind: kind, obj: obj, created: event == watch.Added, unsure: err != nil})
			return
		}
	}
	r.backlog.forget(obj.UID)
}

// onItsWayOut reports whether obj is a terminating child with a valid label. Its owner is usually gone,
// so a read would change nothing, and leave a fingerprint that no event removes.
func (r *Run) onItsWayOut(kind *placement.Kind, obj metav1.Object) bool {
	p, valid := partition.ParseLabel(r.ring.LabelOf(obj).Value)
	return !kind.Main && obj.GetDeletionTimestamp() != nil && valid && p < r.ring.Partitions
}

// sift drops the waiting objects whose labels turn out to be right. Otherwise ordinary updates would
// overflow the backlog during each audit, and so ask for the next.
func (r *Run) sift(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.backlog.crowded:
		}
		items := r.backlog.unsure()
		r.parallel(ctx, len(items), func(i int) {
			v, err := r.judge(ctx, items[i].kind, items[i].obj, reader{owners: r.owners})
			r.backlog.settle(items[i], err != nil || v.wanted != v.current)
		})
	}
}
