package shardcache

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/ringshard/ringshard/internal/kube/apipath"
	"github.com/ringshard/ringshard/internal/shard/hidelabel"
)

// narrowing is what a request must match besides the user's selectors.
type narrowing struct {
	labels, fields string
	// namespace, if set, keeps the request of an informer for another namespace from being sent.
	namespace string
}

type narrowingKey struct{}

var errOtherNamespace = errors.New("the informer is for another namespace")

// narrowed also shows the label, which the informer hides once it has placed the object.
func narrowed(ctx context.Context, to narrowing) context.Context {
	return context.WithValue(hidelabel.Showing(ctx), narrowingKey{}, to)
}

// narrowingTransport adds the selectors of narrowed to a request. List options cannot carry them:
// controller-runtime overwrites their selectors with the user's, which may differ by namespace.
type narrowingTransport struct {
	next http.RoundTripper
}

// Narrowing is for rest.Config.Wrap.
func Narrowing(next http.RoundTripper) http.RoundTripper { return narrowingTransport{next} }

func (t narrowingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	to, ok := req.Context().Value(narrowingKey{}).(narrowing)
	if !ok {
		return t.next.RoundTrip(req)
	}
	if target, _ := apipath.Parse(req.URL.Path); to.namespace != "" && target.Namespace != "" && target.Namespace != to.namespace {
		return nil, errOtherNamespace
	}
	req = req.Clone(req.Context())
	query := req.URL.Query()
	for name, ours := range map[string]string{"labelSelector": to.labels, "fieldSelector": to.fields} {
		if ours != "" {
			query.Set(name, strings.TrimPrefix(query.Get(name)+","+ours, ","))
		}
	}
	req.URL.RawQuery = query.Encode()
	// Partitions wait for their list, and inside a cluster gzip takes longer than the bytes that it saves.
	req.Header.Set("Accept-Encoding", "identity")
	return t.next.RoundTrip(req)
}

func (t narrowingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
