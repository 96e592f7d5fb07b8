package webhook

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/metadata"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	maxReads = 4096
	// readTTL bounds how long new objects can get a label from an owner's old state. The labeller
	// puts those right.
	readTTL = 10 * time.Second
)

// reads remembers the owners and namespaces that were read lately.
type reads struct {
	objects metadata.Interface
	recent  *utilcache.LRUExpireCache
}

// readKey has the selector and the roles because only what they make use of is kept.
type readKey struct {
	resource                  schema.GroupVersionResource
	namespace, name, selector string
	uid                       types.UID
	main, controlled          bool
}

func newReads(objects metadata.Interface) *reads {
	return &reads{objects: objects, recent: utilcache.NewLRUExpireCache(maxReads)}
}

// reader is the placement.Reader of one request.
type reader struct {
	reads           *reads
	ring            *placement.Ring
	live, usedCache bool
}

func (r *reader) Owner(ctx context.Context, ref placement.Ref, uid types.UID) (metav1.Object, error) {
	return r.get(ctx, readKey{resource: ref.Kind.Resource, namespace: ref.Namespace, name: ref.Name, uid: uid}, ref.Kind)
}

func (r *reader) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := r.get(ctx, readKey{resource: corev1.SchemeGroupVersion.WithResource("namespaces"), name: name}, &placement.Kind{ObjectSelector: r.ring.NamespaceSelector})
	if err != nil {
		return nil, err
	}
	return namespace.GetLabels(), nil
}

func (r *reader) get(ctx context.Context, key readKey, kind *placement.Kind) (metav1.Object, error) {
	key.selector, key.main, key.controlled = kind.ObjectSelector.String(), kind.Main, kind.Controlled
	if cached, ok := r.reads.recent.Get(key); ok && !r.live {
		r.usedCache = true
		return cached.(metav1.Object), nil
	}
	obj, err := r.reads.objects.Resource(key.resource).Namespace(key.namespace).Get(ctx, key.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	kept := placement.Essentials(kind, obj)
	r.reads.recent.Add(key, kept, readTTL)
	return kept, nil
}
