package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

var errFenced = errors.New("this shard holds no current Lease in its ring; " +
	"work that is not part of a sharded reconcile must use the wrapped manager's client")

// fencedTransport checks every attempt at a write, client-go's own retries included.
type fencedTransport struct {
	shard *Shard
	next  http.RoundTripper
}

// Fence wraps a transport, so that it writes only while the shard may.
func (s *Shard) Fence(next http.RoundTripper) http.RoundTripper {
	return fencedTransport{shard: s, next: next}
}

// Fenced returns a copy of c whose writes are fenced.
func (s *Shard) Fenced(c *http.Client) *http.Client {
	copied := *c
	copied.Transport = s.Fence(cmp.Or(c.Transport, http.DefaultTransport))
	return &copied
}

func (t fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		return t.next.RoundTrip(req)
	}
	w, err := t.shard.holdings.BeginWrite(req.Context())
	if err != nil {
		return refuse(req, err)
	}
	defer w.End()
	// A request that is cancelled before it is sent is not in doubt.
	if err = req.Context().Err(); err == nil && !t.shard.member.Writable() {
		err = errFenced
	}
	if err != nil {
		return refuse(req, err)
	}
	// The request may wait below, for a connection say, and its own context may never end.
	ctx, cancel := context.WithCancelCause(req.Context())
	defer context.AfterFunc(w.Life, func() { cancel(context.Cause(w.Life)) })()
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		t.shard.member.WriteInDoubt(w.Partitions)
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = cancellingBody{ReadCloser: resp.Body, cancel: cancel}
	return resp, nil
}

func refuse(req *http.Request, cause error) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return nil, fmt.Errorf("write refused: %w", cause)
}

func (t fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
