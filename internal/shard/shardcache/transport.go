package shardcache

import (
	"context"
	"net/http"
)

type selectorKey struct{}

// narrowed makes the requests that are sent with the returned context match selector as well.
func narrowed(ctx context.Context, selector string) context.Context {
	return context.WithValue(ctx, selectorKey{}, selector)
}

// narrowingTransport adds the selector of narrowed to a request. List options cannot carry it:
// controller-runtime overwrites their label selector with the user's, which may differ by namespace.
type narrowingTransport struct {
	next http.RoundTripper
}

func (t narrowingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	selector, ok := req.Context().Value(selectorKey{}).(string)
	if !ok {
		return t.next.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	query := req.URL.Query()
	if users := query.Get("labelSelector"); users != "" {
		selector = users + "," + selector
	}
	query.Set("labelSelector", selector)
	req.URL.RawQuery = query.Encode()
	// Partitions wait for their list, and inside a cluster gzip takes longer than the bytes that it saves.
	req.Header.Set("Accept-Encoding", "identity")
	return t.next.RoundTrip(req)
}

func (t narrowingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
