package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/printers"
)

const (
	// A shard goes silent without any event, so the watch has to look by the clock anyway.
	lookEvery = time.Second
	// Counting rests for at least recountAfter, and for recountRest times as long as it took.
	recountAfter = 5 * time.Second
	recountRest  = 10
	clearScreen  = "\x1b[H\x1b[2J"
)

// statusWatch is what status --watch remembers from one look to the next.
type statusWatch struct {
	*statusRun
	counted counts
	// shown is what was last printed, without its times and loads. It is nil before the first time.
	shown     []byte
	complaint string
}

// keepShowing ends with an error only if the first look fails, or a later one in a way that lasts.
func (s *statusRun) keepShowing(ctx context.Context) error {
	w := &statusWatch{statusRun: s}
	// Counting runs beside the looks, so that a large ring does not hide a hand-over.
	recounts, countDue, began := make(chan counts, 1), time.After(0), time.Time{}
	var lookDue <-chan time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case began = <-countDue:
			go func() { recounts <- s.count(ctx) }()
			continue
		case w.counted = <-recounts:
			countDue, err = time.After(max(recountAfter, recountRest*time.Since(began))), w.counted.err
		case <-lookDue:
		}
		if err == nil {
			err = w.showChange(ctx)
		}
		switch {
		case err == nil, ctx.Err() != nil:
		case w.shown == nil, errors.Is(err, errNoRing), apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return err
		case oneLine(err) != w.complaint:
			w.complaint = oneLine(err)
			w.notef("warning: %s (still trying)", w.complaint)
		}
		lookDue = time.After(lookEvery)
	}
}

func (w *statusWatch) showChange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*lookEvery)
	defer cancel()
	doc, err := w.look(ctx, w.counted)
	if err != nil {
		return err
	}
	text, err := w.output.encode(doc)
	if err != nil {
		return err
	}
	for i := range doc.Rings {
		for j := range doc.Rings[i].Shards {
			doc.Rings[i].Shards[j].RenewTime, doc.Rings[i].Shards[j].Load = nil, nil
		}
	}
	timeless, err := json.Marshal(doc.Rings)
	if err != nil {
		return err
	}
	unchanged := w.complaint == "" && bytes.Equal(timeless, w.shown)
	w.shown, w.complaint = timeless, ""

	heading := ""
	switch {
	case w.output == "" && printers.AllowsColorOutput(w.Out):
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
