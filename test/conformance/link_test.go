package conformance_test

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/test/testenv"
)

var (
	// informerPaths are where the kinds' informers list and watch. A live read names a namespace or an object.
	informerPaths = regexp.MustCompile(`^/api/v1/(secrets|configmaps|serviceaccounts)$`)
	leasePaths    = regexp.MustCompile(`/leases\b`)
)

// link is a subject's way to the API server, on which a spec can delay or refuse requests.
type link struct {
	*testenv.Proxy
	forbidden atomic.Pointer[regexp.Regexp]

	// Each request of an informer holds mu for reading, and ends with open.
	mu    sync.RWMutex
	open  context.Context
	close context.CancelFunc
	// oldest is the least resource version that an informer can go on from.
	oldest int
}

func newLink() *link {
	GinkgoHelper()
	proxy, err := testenv.NewProxy(cluster.Config)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	l := &link{Proxy: proxy}
	l.open, l.close = context.WithCancel(ctx)
	proxy.Intercept(l.serve)
	return l
}

func (l *link) serve(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
	if paths := l.forbidden.Load(); paths != nil && paths.MatchString(r.URL.Path) {
		refuse(w, apierrors.NewForbidden(schema.GroupResource{}, "", http.ErrNotSupported))
		return
	}
	if informerPaths.MatchString(r.URL.Path) && !strings.Contains(r.URL.Query().Get("fieldSelector"), "metadata.namespace=") {
		l.mu.RLock()
		defer l.mu.RUnlock()
		if from, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion")); from > 0 && from < l.oldest {
			refuse(w, apierrors.NewResourceExpired("too old resource version"))
			return
		}
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(l.open, cancel)()
		r = r.WithContext(request)
	}
	apiServer.ServeHTTP(w, r)
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

// forbid refuses new requests to the paths. Nil allows all again.
func (l *link) forbid(paths *regexp.Regexp) { l.forbidden.Store(paths) }

// withoutWatches breaks the informers' watches, and keeps them waiting while do runs.
func (l *link) withoutWatches(do func()) {
	l.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.close = context.WithCancel(ctx)
	do()
}

// losingEvents is withoutWatches, and then acts as if etcd had been compacted.
func (l *link) losingEvents(do func()) {
	GinkgoHelper()
	l.withoutWatches(func() {
		do()
		now := &corev1.PodList{}
		Expect(api.List(ctx, now)).To(Succeed())
		var err error
		l.oldest, err = strconv.Atoi(now.ResourceVersion)
		Expect(err).NotTo(HaveOccurred())
	})
}
