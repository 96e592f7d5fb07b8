package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/ringshard/ringshard/internal/ring/partition"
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
	// The request may wait below, for a connection say, and its own context may never end.
	ctx, cancel := context.WithCancelCause(req.Context())
	w, err := t.shard.holdings.beginWrite(workOf(ctx), cancel)
	defer t.shard.holdings.endWrite(w)
	// A request that is cancelled before it is sent is not in doubt.
	if err = cmp.Or(err, ctx.Err()); err == nil && !t.shard.member.Writable() {
		err = errFenced
	}
	if err != nil {
		cancel(nil)
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, fmt.Errorf("write refused: %w", err)
	}
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		t.shard.member.WriteInDoubt(w.partitions)
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = cancellingBody{ReadCloser: resp.Body, cancel: cancel}
	return resp, nil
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

// write is a request on its way. It is cancelled when work in all of its partitions is.
type write struct {
	partitions partition.Set
	cancel     context.CancelCauseFunc
}

// beginWrite registers a write, and says if the work that makes it may no longer write. A write that
// is not known to be some work's may concern any partition.
func (h *holdings) beginWrite(by *work, cancel context.CancelCauseFunc) (*write, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := &write{cancel: cancel}
	h.writes[w] = struct{}{}
	if by == nil || by.holdings != h {
		for p, t := range &h.tenures {
			if t != nil {
				w.partitions.Add(p)
			}
		}
		return w, nil
	}
	w.partitions.Add(by.tenure.partition)
	switch {
	case by.aborted:
		return w, errAborted
	case by.tenure.phase == ended:
		return w, errPartitionLost
	default:
		return w, nil
	}
}

func (h *holdings) endWrite(w *write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.writes, w)
}
