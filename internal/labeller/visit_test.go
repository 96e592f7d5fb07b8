package labeller

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestNextPageSize(t *testing.T) {
	for _, c := range []struct {
		size int64
		took time.Duration
		want int64
	}{
		{500, 0, 2000},
		{2000, time.Second, 4000},
		{32_000, time.Millisecond, 50_000},
		{8000, 16 * time.Second, 1000},
		{500, time.Hour, 500},
	} {
		if got := nextPageSize(c.size, c.took); got != c.want {
			t.Errorf("after %d in %s: got %d, want %d", c.size, c.took, got, c.want)
		}
	}
}

func TestVisitReachesEveryObject(t *testing.T) {
	g := NewWithT(t)
	cluster, err := testenv.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	errs := make([]error, 2*batchSize+10)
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
		clients, err := NewClients(proxy.Config, nil)
		g.Expect(err).NotTo(HaveOccurred())
		var mu sync.Mutex
		seen := sets.New[string]()
		err = New(clients, nil, Options{Workers: DefaultWorkers}).visit(t.Context(),
			corev1.SchemeGroupVersion.WithResource("secrets"), testNamespace, metav1.ListOptions{},
			func(obj *metav1.PartialObjectMetadata) {
				mu.Lock()
				defer mu.Unlock()
				seen.Insert(obj.Name)
			})
		return seen.Len(), err
	}

	t.Run("if every large page is cut short", func(t *testing.T) {
		NewWithT(t).Expect(visit(t, func(_ int64, w http.ResponseWriter, req *http.Request, next http.Handler) bool {
			if req.URL.Query().Get("limit") == strconv.Itoa(batchSize) {
				return false
			}
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, req)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
			return true
		})).To(Equal(len(errs)))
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
