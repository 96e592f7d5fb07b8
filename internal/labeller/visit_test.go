package labeller

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestVisitReachesEveryObject(t *testing.T) {
	g := NewWithT(t)
	cluster, err := testenv.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	const count = pageSize + 10
	errs := make([]error, count)
	workqueue.ParallelizeUntil(t.Context(), DefaultWorkers, len(errs), func(i int) {
		errs[i] = cluster.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: testNamespace, Name: strconv.Itoa(i), Labels: map[string]string{"wanted": "yes"},
		}})
	})
	g.Expect(errs).To(HaveEach(Succeed()))

	pass := func(w http.ResponseWriter, req *http.Request, next http.Handler) { next.ServeHTTP(w, req) }
	refuse := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	cut := func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		req.URL.RawQuery += "&timeoutSeconds=1"
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, req)
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	}
	plain := func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		req.URL.RawQuery = "watch=true&labelSelector=wanted"
		next.ServeHTTP(w, req)
	}
	type answers = []func(http.ResponseWriter, *http.Request, http.Handler)
	// A list with a selector counts as long, once it has a second page.
	for name, c := range map[string]struct {
		selector string
		streams  answers
		pages    int
	}{
		"in pages if the list is short": {"", nil, 2},
		"by a stream if it is long":     {"wanted", answers{pass}, 1},
		"by another if that is cut":     {"wanted", answers{cut, pass}, 1},
		"in pages if all are cut":       {"wanted", answers{cut, cut, cut, cut}, 3},
		"or refused":                    {"wanted", answers{refuse}, 3},
		"or taken for a plain watch":    {"wanted", answers{plain}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			proxy, err := testenv.NewProxy(cluster.Config)
			g.Expect(err).NotTo(HaveOccurred())
			t.Cleanup(proxy.Close)
			var pages, streams atomic.Int64
			proxy.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if req.URL.Query().Has("watch") {
					c.streams[streams.Add(1)-1](w, req, next)
					return
				}
				pages.Add(1)
				next.ServeHTTP(w, req)
			})
			clients, err := NewClients(proxy.Config, metadata.NewForConfigOrDie(proxy.Config))
			g.Expect(err).NotTo(HaveOccurred())

			var mu sync.Mutex
			seen := sets.New[string]()
			g.Expect(New(clients, nil, Options{Workers: DefaultWorkers}).visit(t.Context(),
				corev1.SchemeGroupVersion.WithResource("secrets"), testNamespace, metav1.ListOptions{LabelSelector: c.selector},
				func(obj *metav1.PartialObjectMetadata) {
					mu.Lock()
					defer mu.Unlock()
					seen.Insert(obj.Name)
				})).To(Succeed())
			g.Expect(seen).To(HaveLen(count))
			g.Expect(pages.Load()).To(BeEquivalentTo(c.pages))
			g.Expect(streams.Load()).To(BeEquivalentTo(len(c.streams)))
		})
	}
}
