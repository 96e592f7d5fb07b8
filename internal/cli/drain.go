package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/kube/conflict"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// cordonRun is one run of drain or uncordon.
type cordonRun struct {
	*app
	cluster     *cluster
	ring, shard string
}

func (a *app) cordonCommand(cmd *cobra.Command, body func(context.Context, *cordonRun) error) *cobra.Command {
	r := &cordonRun{app: a}
	cmd.Args, cmd.ValidArgsFunction = argsAre(1, 1), firstArg(a.completing(completeShards))
	cmd.RunE = a.connected(func(ctx context.Context, c *cluster, args []string) error {
		r.cluster, r.shard = c, strings.TrimPrefix(clean(args[0]), "pod/")
		if err := r.findRing(ctx); err != nil {
			return err
		}
		return body(ctx, r)
	})
	cmd.Flags().StringVar(&r.ring, "ring", "", "The shard's ring. It is needed only if several have a shard of that name.")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("ring", a.completing(completeRings)))
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	var timeout time.Duration
	cmd := a.cordonCommand(&cobra.Command{
		Use:   "drain SHARD",
		Short: "Move a shard's partitions to the others, and give it no more",
		Long: `Move a shard's partitions to the other shards, and wait until those work in them. The shard keeps
running, and gets no partition until uncordon, even after a restart under the same name.
Nothing is cancelled: the shard pins a partition that is not quiet, and the wait then says why.`,
		Example: `  {ringshard} drain checksum-1
  {ringshard} drain checksum-1 --ring checksum --timeout 2m`,
	}, func(ctx context.Context, r *cordonRun) error {
		if timeout < 0 {
			return fmt.Errorf("--timeout is %s: it must be positive, or 0 for none", timeout)
		}
		if err := r.mark(ctx, true); err != nil {
			return err
		}
		return r.awaitDrain(ctx, timeout)
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait. 0 is for as long as it takes. The drain goes on either way.")
	return cmd
}

func (a *app) uncordonCommand() *cobra.Command {
	return a.cordonCommand(&cobra.Command{
		Use:     "uncordon SHARD",
		Short:   "Let a drained shard have partitions again",
		Example: "  {ringshard} uncordon checksum-1",
	}, func(ctx context.Context, r *cordonRun) error {
		if err := r.mark(ctx, false); err != nil {
			return err
		}
		return r.say("uncordoned")
	})
}

// shardNames returns those that the ring has, or keeps drained.
func (c *cluster) shardNames(ctx context.Context, ring *v1alpha1.ControllerRing) ([]string, error) {
	leases, err := c.leases(ctx, ring.Spec.LeaseNamespace, protocol.ShardLabel(ring))
	names := protocol.Drained(ring)
	for i := range leases {
		names = append(names, leases[i].Shard)
	}
	return names, err
}

func completeShards(ctx context.Context, c *cluster, _ string) (all []string) {
	rings, _ := c.rings(ctx, "")
	for i := range rings {
		names, _ := c.shardNames(ctx, &rings[i])
		all = append(all, names...)
	}
	return all
}

func (r *cordonRun) findRing(ctx context.Context) error {
	rings, err := r.cluster.rings(ctx, r.ring)
	var found []string
	for i := range rings {
		names, listErr := r.cluster.shardNames(ctx, &rings[i])
		if err = errors.Join(err, listErr); r.shard != "" && slices.Contains(names, r.shard) {
			found = append(found, ringID(&rings[i]))
		}
	}
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return fmt.Errorf("there is no shard %.80q; `ringshard status` lists them", r.shard)
	case len(found) > 1:
		return fmt.Errorf("several rings have a shard %s: choose with --ring from %.300s", r.shard, strings.Join(found, ", "))
	}
	r.ring = found[0]
	return nil
}

func (r *cordonRun) look(ctx context.Context) (*v1alpha1.ControllerRing, ringstatus.Ring, error) {
	rings, err := r.cluster.rings(ctx, r.ring)
	if err != nil {
		return nil, ringstatus.Ring{}, err
	}
	i := slices.IndexFunc(rings, func(ring v1alpha1.ControllerRing) bool { return ringID(&ring) == r.ring })
	if i < 0 {
		return nil, ringstatus.Ring{}, fmt.Errorf("%w %q", errNoRing, r.ring)
	}
	state, err := r.cluster.summarize(ctx, &rings[i], nil)
	return &rings[i], state, err
}

// mark writes the ring only as it was checked, so that two drains cannot each leave the last shard to the other.
func (r *cordonRun) mark(ctx context.Context, drained bool) error {
	return conflict.Retry(func() error {
		ring, state, err := r.look(ctx)
		if err != nil {
			return err
		}
		names := slices.DeleteFunc(protocol.Drained(ring), func(name string) bool { return name == r.shard })
		if drained {
			if err := state.CheckDrain(r.shard, ring.Spec.MaxPartitionsPerShard); err != nil {
				return err
			}
			names = append(names, r.shard)
		}
		value := "null"
		if len(names) > 0 {
			text, _ := json.Marshal(strings.Join(names, ",")) // A string cannot fail.
			value = string(text)
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}}}`, ring.ResourceVersion, v1alpha1.AnnotationDrained, value)
		var stored client.Object = ring
		if protocol.IsEmbedded(ring) {
			stored = tableLease(ring)
		}
		return r.cluster.client.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch))
	})
}

func (r *cordonRun) awaitDrain(ctx context.Context, timeout time.Duration) error {
	var shown string
	began := time.Now()
	return wait.PollUntilContextCancel(ctx, lookEvery/4, true, func(ctx context.Context) (bool, error) {
		ring, state, err := r.look(ctx)
		if err != nil {
			return false, err
		}
		progress := state.DrainProgress(r.shard)
		switch {
		case !slices.Contains(protocol.Drained(ring), r.shard):
			return false, fmt.Errorf("%s was uncordoned meanwhile", r.shard)
		case progress == "":
			return true, r.say("drained")
		case timeout > 0 && time.Since(began) > timeout:
			return false, fmt.Errorf("after %s, %s. The drain goes on unless the sharder is down, or too old to know drains; uncordon ends it", timeout, progress)
		case state.Sharder.State == ringstatus.SharderDown:
			progress += " (the sharder is down)"
		}
		if progress != shown {
			shown = progress
			r.notef("%s", progress)
		}
		return false, nil
	})
}

func (r *cordonRun) say(what string) error {
	_, err := fmt.Fprintln(r.Out, terminal.Escape(fmt.Sprintf("shard %s of ring %s %s", r.shard, r.ring, what)))
	return err
}
