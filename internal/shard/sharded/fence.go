package sharded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/shard/holdings"
)

var errFenced = errors.New("this shard holds no current Lease in its ring")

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
func (s *Shard) Fenced(c *http.Client) *http.Client { return wrapped(c, s.Fence) }

func (t fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		return t.next.RoundTrip(req)
	}
	to := targetOf(req.URL.Path)
	if t.shard.election != nil && harmless(to.resource) {
		return t.next.RoundTrip(req)
	}
	w, err := t.shard.holdings.BeginWrite(req.Context())
	if err != nil {
		return nil, refuse(req, err)
	}
	end := w.End
	defer func() { end() }()
	// A request that is cancelled before it is sent is not in doubt.
	if err := cmp.Or(req.Context().Err(), t.shard.mayWrite(req.Context())); err != nil {
		return nil, refuse(req, err)
	}
	// The request may wait below, for a connection say, and its own context may never end.
	ctx, cancel := context.WithCancelCause(req.Context())
	defer context.AfterFunc(w.Life, func() { cancel(context.Cause(w.Life)) })()
	req = req.WithContext(ctx)
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		t.shard.member.WriteInDoubt(w.Partitions)
	} else if !t.shard.noteWrite(req, resp, to) {
		limited, done := context.WithTimeout(w.Life, t.shard.identity.DrainTimeout/2)
		list := req.Clone(limited)
		end = func() {
			defer w.End()
			defer done()
			if !t.notePresent(list, to) {
				t.shard.member.WriteInDoubt(w.Partitions)
			}
		}
		// The list can take 100 ms. A write that holds its partition need not keep the caller waiting.
		if holdings.Of(ctx) != nil {
			go end()
			end = func() {}
		}
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		cancel(nil) // The connection is the caller's now, and no longer ends with the request.
	} else {
		resp.Body = cancellingBody{ReadCloser: resp.Body, cancel: cancel}
	}
	return resp, nil
}

// harmless is true of what a manager posts by itself, also while it stands by or is cut off.
func harmless(resource schema.GroupResource) bool {
	return resource.Resource == "events" && (resource.Group == "" || resource.Group == "events.k8s.io") ||
		resource.Group == "authentication.k8s.io" || resource.Group == "authorization.k8s.io"
}

// mayWrite checks the clock, so it holds in a process that has just been paused.
func (s *Shard) mayWrite(ctx context.Context) error {
	switch inWork := holdings.Of(ctx) != nil; {
	case s.member.Writable():
		return nil
	case inWork:
		return errFenced
	case s.election == nil:
		return fmt.Errorf("%w; work that is not part of a sharded reconcile must use the wrapped manager's client", errFenced)
	case (s.member.CutOff() || s.election.lost()) && ctx.Value(http.ServerContextKey) == nil:
		// It may be a reconcile's, under another context. That of a request to a webhook is not.
		return errFenced
	default:
		return nil
	}
}

func refuse(req *http.Request, cause error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return fmt.Errorf("write refused: %w", cause)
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
