package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/ringshard/ringshard/internal/cli/ringstatus"
)

const (
	// A shard goes silent without any event, so the watch has to look by the clock anyway.
	lookEvery = time.Second
	// Counting rests for at least recountAfter, and for recountRest times as long as it took.
	recountAfter = 5 * time.Second
	recountRest  = 10
	clearScreen  = "\x1b[H\x1b[2J"
)

// statusWatch is one run of status --watch.
type statusWatch struct {
	*app
	statusOptions
	cluster *cluster
	redraw  bool

	counts censuses
	// shown is what was last printed, without its times. It is nil before the first time.
	shown     []ringstatus.Ring
	complaint string
}

type recount struct {
	counts censuses
	err    error
}

// watchStatus ends with an error only if the first look fails, or a later one in a way that lasts.
func (a *app) watchStatus(ctx context.Context, c *cluster, o statusOptions) error {
	var counter sync.WaitGroup
	defer counter.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &statusWatch{app: a, statusOptions: o, cluster: c, redraw: o.output == "" && printers.AllowsColorOutput(a.Out)}

	recounts := make(chan recount)
	var looks <-chan time.Time
	if o.noObjects {
		looks = time.After(0)
	} else {
		counter.Go(func() { w.count(ctx, recounts) })
	}
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-looks:
		case r := <-recounts:
			w.counts, err = r.counts, r.err
		}
		if err == nil {
			err = w.look(ctx)
		}
		switch {
		case err == nil, ctx.Err() != nil:
		case w.shown == nil, errors.Is(err, errNoRing), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return err
		case oneLine(err) != w.complaint:
			w.complaint = oneLine(err)
			w.notef("warning: %s (still trying)", w.complaint)
		}
		looks = time.After(lookEvery)
	}
}

// count runs beside the looks, so that a large ring does not hide a hand-over.
func (w *statusWatch) count(ctx context.Context, out chan<- recount) {
	for ctx.Err() == nil {
		began := time.Now()
		var r recount
		rings, err := w.cluster.rings(ctx, w.ring)
		if r.err = err; err == nil {
			r.counts, r.err = w.cluster.countAll(ctx, rings)
		}
		rest := time.After(max(recountAfter, recountRest*time.Since(began)))
		select {
		case out <- r:
		case <-ctx.Done():
		}
		select {
		case <-rest:
		case <-ctx.Done():
		}
	}
}

func (w *statusWatch) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*lookEvery)
	defer cancel()
	rings, err := w.cluster.rings(ctx, w.ring)
	if err != nil {
		return err
	}
	doc, err := w.cluster.status(ctx, rings, w.counts)
	if err != nil {
		return err
	}
	text, err := w.output.encode(doc)
	if err != nil {
		return err
	}
	for i := range doc.Rings {
		for j := range doc.Rings[i].Shards {
			doc.Rings[i].Shards[j].RenewTime = nil
		}
	}
	unchanged := w.complaint == "" && reflect.DeepEqual(doc.Rings, w.shown)
	w.shown, w.complaint = doc.Rings, ""

	heading := ""
	switch {
	case w.redraw:
		heading = clearScreen
	case unchanged:
		return nil
	case w.output == formatYAML:
		heading = "---\n"
	case w.output == "":
		heading = "--- " + doc.Time.Format(time.RFC3339) + "\n"
	}
	_, err = fmt.Fprintf(w.Out, "%s%s", heading, text)
	return err
}
