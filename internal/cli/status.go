package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/cli/terminal"
)

type statusOptions struct {
	ring             string
	output           format
	watch, noObjects bool
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [RING]",
		Short: "Show a ring's shards, their shares and the moves in progress",
		Long: `Show each shard with its state, partitions and objects, the moves in progress and what each
waits for, and what has no owner or no label. Without a name, show every ring.`,
		Example: `  {ringshard} status
  {ringshard} status checksum --watch
  {ringshard} status checksum --no-objects -o json`,
		Args:              argsAre(0, 1),
		ValidArgsFunction: firstArg(a.completing(completeRings)),
		RunE: a.connected(func(ctx context.Context, c *cluster, args []string) error {
			o.ring = cmp.Or(args...)
			if o.watch {
				return a.watchStatus(ctx, c, o)
			}
			return a.showStatus(ctx, c, o)
		}),
	}
	o.output.bind(cmd)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Keep showing the status as it changes, until Ctrl-C.")
	cmd.Flags().BoolVar(&o.noObjects, "no-objects", false, "Do not count objects, which lists the metadata of all of the ring's resources.")
	return cmd
}

type statusDocument struct {
	metav1.TypeMeta `json:",inline"`
	Time            metav1.Time       `json:"time"`
	Rings           []ringstatus.Ring `json:"rings"`
}

func (d *statusDocument) render(page *terminal.Page) {
	if len(d.Rings) == 0 {
		page.Linef("The cluster has no ring.")
	}
	for i := range d.Rings {
		if i > 0 {
			page.Row()
		}
		d.Rings[i].Render(page, d.Time.Time)
	}
}

// censuses are counts by the name of their ring.
type censuses map[string]*ringstatus.Census

// showStatus prints what it has even if counting fails: the table matters most when things are broken.
func (a *app) showStatus(ctx context.Context, c *cluster, o statusOptions) error {
	rings, err := c.rings(ctx, o.ring)
	if err != nil {
		return err
	}
	var counts censuses
	var countErr error
	if !o.noObjects {
		counts, countErr = c.countAll(ctx, rings)
	}
	doc, err := c.status(ctx, rings, counts)
	if err != nil {
		return err
	}
	return cmp.Or(a.print(o.output, doc), countErr)
}

// countAll returns the counts that succeeded, and the first failure.
func (c *cluster) countAll(ctx context.Context, rings []v1alpha1.ControllerRing) (counts censuses, failure error) {
	counts = censuses{}
	for i := range rings {
		var err error
		if counts[rings[i].Name], err = c.census(ctx, &rings[i]); err != nil && failure == nil {
			failure = fmt.Errorf("cannot count the objects of ring %s (--no-objects skips that): %w", rings[i].Name, err)
		}
	}
	return counts, failure
}

func (c *cluster) status(ctx context.Context, rings []v1alpha1.ControllerRing, counts censuses) (*statusDocument, error) {
	doc := &statusDocument{TypeMeta: documentOf("StatusReport"), Rings: []ringstatus.Ring{}}
	for i := range rings {
		// Taken before the read, so that a slow answer does not make Leases look overdue.
		now := time.Now()
		reading, err := c.read(ctx, &rings[i])
		if err != nil {
			return nil, err
		}
		reading.Census = counts[rings[i].Name]
		doc.Rings = append(doc.Rings, ringstatus.Summarize(reading, now))
	}
	doc.Time = metav1.Now()
	return doc, nil
}
