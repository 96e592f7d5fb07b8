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
	errs := make([]error, count+1)
	workqueue.ParallelizeUntil(t.Context(), DefaultWorkers, len(errs), func(i int) {
		errs[i] = cluster.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: testNamespace, Name: strconv.Itoa(i), Labels: map[string]string{"wanted": strconv.FormatBool(i < count)},
		}})
	})
	g.Expect(errs).To(HaveEach(Succeed()))

	for name, c := range map[string]struct {
		stream func(w http.ResponseWriter, req *http.Request, next http.Handler)
		pages  int
	}{
		"by a stream": {func(w http.ResponseWriter, req *http.Request, next http.Handler) { next.ServeHTTP(w, req) }, 0},
		"in pages if streams are refused": {func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}, 2},
		"or the stream ends early": {func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			query := req.URL.Query()
			query.Set("timeoutSeconds", "1")
			req.URL.RawQuery = query.Encode()
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, req)
			w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		}, 2},
		"or is taken for a plain watch": {func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			req.URL.RawQuery = "watch=true&labelSelector=wanted%3Dtrue"
			next.ServeHTTP(w, req)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			proxy, err := testenv.NewProxy(cluster.Config)
			g.Expect(err).NotTo(HaveOccurred())
			t.Cleanup(proxy.Close)
			var pages atomic.Int64
			proxy.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
				if req.URL.Query().Has("watch") {
					c.stream(w, req, next)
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
				corev1.SchemeGroupVersion.WithResource("secrets"), testNamespace, metav1.ListOptions{LabelSelector: "wanted=true"},
				func(obj *metav1.PartialObjectMetadata) {
					mu.Lock()
					defer mu.Unlock()
					seen.Insert(obj.Name)
				})).To(Succeed())
			g.Expect(seen).To(And(HaveLen(count), Not(HaveKey(strconv.Itoa(count)))))
			g.Expect(pages.Load()).To(BeEquivalentTo(c.pages))
		})
	}
}
