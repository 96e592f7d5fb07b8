package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func (a *app) topCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "top [RING]",
		Short: "Show the namespaces and objects that make the most work and wait longest",
		Long: `Show the namespaces and objects that made the most work, and those that waited longest, between the
last two renewals of each shard's Lease. BUSY is the mean number of workers. Each shard names only its
first few, so the sums of a namespace that is on several can be too low. Without a name, show every ring.
An embedded ring is looked for in the namespace of -n, and without that wherever you may look.`,
		Example: `  {ringshard} top
  {ringshard} top checksum -o json`,
		Args:              argsAre(0, 1),
		ValidArgsFunction: firstArg(a.completing(completeRings)),
		RunE: a.connected(func(ctx context.Context, c *cluster, args []string) error {
			rings, err := c.rings(ctx, cmp.Or(args...))
			if err != nil {
				return err
			}
			doc := &ringsDocument[*ringstatus.Top]{TypeMeta: documentOf("TopReport"), Time: metav1.Now(), Rings: []*ringstatus.Top{}}
			for i := range rings {
				now := time.Now()
				leases, err := c.leases(ctx, rings[i].Spec.LeaseNamespace, protocol.ShardLabel(&rings[i]))
				if err != nil {
					return err
				}
				doc.Rings = append(doc.Rings, new(ringstatus.TopOf(ringID(&rings[i]), leases, now)))
			}
			return a.print(output, doc)
		}),
	}
	output.bind(cmd)
	return cmd
}
