package shard

import (
	"cmp"
	"flag"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/internal/shard/membership"
)

// Options configures a shard. The zero value runs unsharded.
type Options struct {
	// Ring is the name of the ControllerRing to join. If it is empty, nothing is sharded, and
	// only Name is looked at.
	Ring string

	// Name identifies this shard in the ring. The default is the host name, which in a pod is the
	// pod's name.
	Name string

	// LeaseDuration is how long the partitions of a shard that has stopped answering wait for it.
	// The default is 15 seconds, and the most is 2 minutes.
	LeaseDuration time.Duration

	// DrainTimeout is how long a reconcile may go on once its partition has been revoked. Then its
	// context is cancelled, and after as long again the manager stops with an error. The default is
	// 10 seconds. Twice this must fit into the manager's GracefulShutdownTimeout and the pod's grace
	// period. In a large ring it is also the longest that a stopping shard works on while its
	// partitions are handed over in steps, so allow three times there.
	DrainTimeout time.Duration

	// Cache configures the cache of ring types. A manager does not reveal its own cache options, so
	// nothing is inherited: repeat its namespaces, selectors and transforms here. NewInformer must
	// be unset.
	Cache cache.Options

	// Client configures the shard's writes, for example their FieldOwner. As with Cache, nothing is
	// inherited. Its Cache field must be unset.
	Client client.Options
}

// BindFlags adds --ring, --shard-name, --lease-duration and --drain-timeout to fs. Values that are
// already set become the flags' defaults.
func (o *Options) BindFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Ring, "ring", o.Ring,
		"The ControllerRing to join. If empty, the controller runs unsharded.")
	fs.StringVar(&o.Name, "shard-name", o.Name,
		"This shard's name in the ring. The default is the host name.")
	fs.DurationVar(&o.LeaseDuration, "lease-duration", cmp.Or(o.LeaseDuration, membership.DefaultLeaseDuration),
		"How long this shard's partitions wait for it when it stops answering. At most 2m.")
	fs.DurationVar(&o.DrainTimeout, "drain-timeout", cmp.Or(o.DrainTimeout, membership.DefaultDrainTimeout),
		"How long a reconcile may go on once its partition has been revoked.")
}
