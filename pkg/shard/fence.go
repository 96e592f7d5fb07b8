package shard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
)

var errFenced = errors.New("this shard holds no current Lease in its ring; " +
	"work that is not part of a sharded reconcile must use the wrapped manager's client")

// fencedTransport checks every attempt at a write, client-go's own retries included.
type fencedTransport struct {
	shard *shard
	next  http.RoundTripper
}

func (s *shard) fence(next http.RoundTripper) http.RoundTripper {
	return fencedTransport{shard: s, next: next}
}

// fenced returns a copy of c whose writes are fenced.
func (s *shard) fenced(c *http.Client) *http.Client {
	copied := *c
	copied.Transport = s.fence(cmp.Or(c.Transport, http.DefaultTransport))
	return &copied
}

func (t fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		return t.next.RoundTrip(req)
	}
	partitions, err := t.shard.touchable(workOf(req.Context()))
	if err == nil {
		// A request that is cancelled before it is sent is not in doubt.
		err = req.Context().Err()
	}
	if err == nil && !t.shard.member.Writable() {
		err = errFenced
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("write refused: %w", err)
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		t.shard.member.WriteInDoubt(partitions)
	}
	return resp, err
}

func (t fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
