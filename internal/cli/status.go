package cli

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/cli/ringstatus"
)

// statusRun is one run of status, which looks at the cluster once or keeps watching it.
type statusRun struct {
	*app
	cluster          *cluster
	ring             string
	output           format
	watch, noObjects bool
	warnOnce         sync.Once
}

func (a *app) statusCommand() *cobra.Command {
	s := &statusRun{app: a}
	cmd := &cobra.Command{
		Use:   "status [RING]",
		Short: "Show a ring's shards, their shares and the moves in progress",
		Long: `Show each shard with its state, partitions, objects and cache, the moves in progress and what each
waits for, and what has no owner or no label. Without a name, show every ring.
An embedded ring is looked for in the namespace of -n, and without that wherever you may look.`,
		Example: `  {ringshard} status
  {ringshard} status checksum -n checksum-system
  {ringshard} status checksum --watch
  {ringshard} status checksum --no-objects -o json`,
		Args:              argsAre(0, 1),
		ValidArgsFunction: firstArg(a.completing(completeRings)),
		RunE: a.connected(func(ctx context.Context, c *cluster, args []string) error {
			s.cluster, s.ring = c, cmp.Or(args...)
			if s.watch {
				return s.keepShowing(ctx)
			}
			return s.show(ctx)
		}),
	}
	s.output.bind(cmd)
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "Keep showing the status as it changes, until Ctrl-C.")
	cmd.Flags().BoolVar(&s.noObjects, "no-objects", false, "Do not count objects, which lists the metadata of all of the ring's resources.")
	return cmd
}

type statusDocument = ringsDocument[*ringstatus.Ring]

// counts has a census by the name of each ring that could be counted, and the first failure.
type counts struct {
	byRing map[string]*ringstatus.Census
	err    error
}

// show prints what it has even if counting fails: the table matters most when things are broken.
func (s *statusRun) show(ctx context.Context) error {
	counted := s.count(ctx)
	if counted.byRing == nil && counted.err != nil {
		return counted.err // Not even the rings can be read.
	}
	doc, err := s.look(ctx, counted)
	if err != nil {
		return err
	}
	return cmp.Or(s.print(s.output, doc), counted.err)
}

func (s *statusRun) count(ctx context.Context) counts {
	if s.noObjects {
		return counts{}
	}
	rings, err := s.cluster.rings(ctx, s.ring)
	if err != nil {
		return counts{err: err}
	}
	counted := counts{byRing: map[string]*ringstatus.Census{}}
	for i := range rings {
		if counted.byRing[ringID(&rings[i])], err = s.cluster.census(ctx, &rings[i]); err == nil {
			continue
		}
		err = fmt.Errorf("cannot count the objects of ring %s (--no-objects skips that): %w", rings[i].Name, err)
		// Whoever may view rings need not be allowed to list Secrets.
		if apierrors.IsForbidden(err) {
			s.warnOnce.Do(func() { s.notef("warning: %s", oneLine(err)) })
		} else {
			counted.err = cmp.Or(counted.err, err)
		}
	}
	return counted
}

func (s *statusRun) look(ctx context.Context, counted counts) (*statusDocument, error) {
	rings, err := s.cluster.rings(ctx, s.ring)
	if err != nil {
		return nil, err
	}
	doc := &statusDocument{TypeMeta: documentOf("StatusReport"), Rings: []*ringstatus.Ring{}}
	for i := range rings {
		ring, err := s.cluster.summarize(ctx, &rings[i], counted.byRing[ringID(&rings[i])])
		if err != nil {
			return nil, err
		}
		doc.Rings = append(doc.Rings, &ring)
	}
	doc.Time = metav1.Now()
	return doc, nil
}
