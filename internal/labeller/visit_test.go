package labeller

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestVisitReachesEveryObject(t *testing.T) {
	g := NewWithT(t)
	cluster, err := testenv.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	errs := make([]error, pageSize+10)
	workqueue.ParallelizeUntil(t.Context(), DefaultWorkers, len(errs), func(i int) {
		errs[i] = cluster.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: testNamespace, Name: strconv.Itoa(i)}})
	})
	g.Expect(errs).To(HaveEach(Succeed()))

	// visit lets answer stand in for the API server wherever it returns true.
	visit := func(t *testing.T, answer func(n int64, w http.ResponseWriter, req *http.Request, next http.Handler) bool) (int, error) {
		g := NewWithT(t)
		proxy, err := testenv.NewProxy(cluster.Config)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(proxy.Close)
		var requests atomic.Int64
		proxy.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			if w.Header().Set("Content-Type", "application/json"); !answer(requests.Add(1), w, req, next) {
				w.Header().Del("Content-Type")
				next.ServeHTTP(w, req)
			}
		})
		labeller, err := New(proxy.Config, nil, Options{Workers: DefaultWorkers})
		g.Expect(err).NotTo(HaveOccurred())
		var mu sync.Mutex
		seen := sets.New[string]()
		err = labeller.visit(t.Context(),
			corev1.SchemeGroupVersion.WithResource("secrets"), testNamespace, metav1.ListOptions{},
			func(obj *metav1.PartialObjectMetadata) {
				mu.Lock()
				defer mu.Unlock()
				seen.Insert(obj.Name)
			})
		return seen.Len(), err
	}

	t.Run("or fails if a page is cut short", func(t *testing.T) {
		_, err := visit(t, func(_ int64, w http.ResponseWriter, req *http.Request, next http.Handler) bool {
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, req)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
			return true
		})
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("reading the list")))
	})

	t.Run("if the snapshot expires again and again", func(t *testing.T) {
		NewWithT(t).Expect(visit(t, func(n int64, w http.ResponseWriter, req *http.Request, _ http.Handler) bool {
			if n == 1 || n > 3 {
				return false
			}
			status := apierrors.NewResourceExpired("too old").ErrStatus
			status.APIVersion, status.Kind, status.Continue = "v1", "Status", req.URL.Query().Get("continue")
			w.WriteHeader(http.StatusGone)
			_ = json.NewEncoder(w).Encode(status)
			return true
		})).To(Equal(len(errs)))
	})

	t.Run("or says why not", func(t *testing.T) {
		_, err := visit(t, func(n int64, w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			if n > 1 {
				w.WriteHeader(http.StatusForbidden)
			}
			return n > 1
		})
		NewWithT(t).Expect(err).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	})
}
