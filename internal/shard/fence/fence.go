// Package fence lets a shard's clients write only while the shard may, and notes what they have written.
package fence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/kube/apipath"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/holdings"
	"github.com/ringshard/ringshard/internal/shard/membership"
)

var errFenced = errors.New("this shard holds no current Lease in its ring")

// answerWait is how long a write that is on its way at shutdown may still get its answer. One that is
// cut off is in doubt, and keeps its partition from the next owner for much longer.
const answerWait = time.Second

// Fence is one shard's.
type Fence struct {
	Member   *membership.Member
	Holdings *holdings.Holdings
	// Deposed reports whether singletons run here although they may not.
	Deposed func() bool
	// ListTimeout is for finding out the version of a write.
	ListTimeout time.Duration

	mu sync.Mutex
	// written has the latest resource version that this process has written to each resource.
	written protocol.Versions
}

// transport checks every attempt at a write, client-go's own retries included.
type transport struct {
	*Fence
	next http.RoundTripper
}

// Wrap is for rest.Config.Wrap.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper { return transport{f, next} }

func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodHead {
		return t.next.RoundTrip(req)
	}
	to, _ := apipath.Parse(req.URL.Path)
	if harmless(to.Resource) {
		return t.next.RoundTrip(req)
	}
	own := req.Context()
	w, err := t.Holdings.BeginWrite(own)
	if err != nil {
		return nil, refuse(req, err)
	}
	end := w.End
	defer func() { end() }()
	// A request that is cancelled before it is sent is not in doubt.
	if err := cmp.Or(own.Err(), t.mayWrite(own, w)); err != nil {
		return nil, refuse(req, err)
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(own))
	stop := context.AfterFunc(own, func() {
		if cause := context.Cause(own); errors.Is(cause, holdings.ErrShutdown) {
			time.AfterFunc(answerWait, func() { cancel(cause) })
		} else {
			cancel(cause)
		}
	})
	release := func() { stop(); cancel(nil) }
	// The request may wait below, for a connection say, and its own context may never end.
	defer context.AfterFunc(w.Life, func() { cancel(context.Cause(w.Life)) })()

	req = req.WithContext(ctx)
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		t.doubt(w)
	} else if !t.noteWrite(req, resp, to) {
		limited, done := context.WithTimeout(w.Life, t.ListTimeout)
		list := req.Clone(limited)
		end = func() {
			defer w.End()
			defer done()
			if !t.notePresent(list, to) {
				t.doubt(w)
			}
		}
		// The list can take 100 ms. A write that holds its partition need not keep the caller waiting.
		if w.InWork {
			go end()
			end = func() {}
		}
	}
	switch {
	case err != nil:
		release()
		return nil, cmp.Or(own.Err(), err)
	case resp.StatusCode == http.StatusSwitchingProtocols:
		release() // The connection is the caller's now, and no longer ends with the request.
	default:
		resp.Body = releasingBody{resp.Body, release}
	}
	return resp, nil
}

func (f *Fence) doubt(w holdings.Write) {
	f.Holdings.Doubt()
	f.Member.WriteInDoubt(w.Partitions)
}

// harmless is true of what a manager posts by itself, also while it stands by or is cut off.
func harmless(resource schema.GroupResource) bool {
	return resource.Resource == "events" && (resource.Group == "" || resource.Group == "events.k8s.io") ||
		resource.Group == "authentication.k8s.io" || resource.Group == "authorization.k8s.io"
}

// mayWrite checks the clock, so it holds in a process that has just been paused.
func (f *Fence) mayWrite(ctx context.Context, w holdings.Write) error {
	switch {
	case f.Member.Writable():
		return nil
	case w.InWork, (f.Member.CutOff() || f.Deposed()) && ctx.Value(http.ServerContextKey) == nil:
		// It may be for any object. That of a request to a webhook is for none.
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

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
