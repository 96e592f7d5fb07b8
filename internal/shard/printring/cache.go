package printring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

const (
	cacheVariable = "RINGSHARD_PRINT_CACHE"
	// patience is how long an API server has to answer.
	patience = 5 * time.Second
)

// askedCache returns "" unless the user has named a mode.
func askedCache() (v1alpha1.Cache, error) {
	text := strings.TrimSpace(os.Getenv(cacheVariable))
	for _, mode := range []v1alpha1.Cache{"", v1alpha1.CacheWhole, v1alpha1.CacheShare} {
		if strings.EqualFold(text, string(mode)) {
			return mode, nil
		}
	}
	return "", fmt.Errorf("%s is %.80q: it must be Whole or Share", cacheVariable, text)
}

// liveCache returns the mode that the ring in the cluster asks for, or "" if there is none.
func (m *Manager) liveCache(ctx context.Context) (v1alpha1.Cache, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("ControllerRing"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("RingAssignment"), meta.RESTScopeRoot)
	api, err := client.New(m.GetConfig(), client.Options{HTTPClient: m.GetHTTPClient(), Scheme: scheme, Mapper: mapper})
	if err := errors.Join(err, v1alpha1.AddToScheme(scheme)); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key, ring, table := client.ObjectKey{Name: m.ring.Name}, &v1alpha1.ControllerRing{}, &v1alpha1.RingAssignment{}
	if err := api.Get(ctx, key, ring); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	_ = api.Get(ctx, key, table) // Without it, the ring's status says the same.
	return protocol.CacheOf(ring, protocol.ParseTable(table)), nil
}
