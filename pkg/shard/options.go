package shard

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shard/election"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/pool"
)

// Options configures a shard. An empty field falls back to the environment variable named with it.
type Options struct {
	// Ring (RINGSHARD_RING) is the name of the ControllerRing to join. With none, nothing is sharded.
	Ring string

	// Embedded (RINGSHARD_EMBEDDED) makes up to 64 replicas shard themselves, with no ControllerRing and no sharder.
	// They need only Leases and Events in the leader election namespace. Ring defaults to the leader election ID.
	Embedded bool

	// Name (RINGSHARD_SHARD_NAME) identifies this shard in the ring. The default is the host name,
	// which in a pod is the pod's name.
	Name string

	// LeaseDuration (RINGSHARD_LEASE_DURATION) is how long the partitions of a shard that has stopped
	// answering wait for it. The default is the manager's LeaseDuration, and the most is 2 minutes.
	LeaseDuration time.Duration

	// DrainTimeout (RINGSHARD_DRAIN_TIMEOUT) is how long a move waits for a partition to be quiet, before the
	// shard keeps it. At shutdown, a reconcile has twice as long to return. The default is 10 seconds. Three
	// times this must fit into the manager's GracefulShutdownTimeout and the pod's grace period.
	DrainTimeout time.Duration

	// Weight (RINGSHARD_SHARD_WEIGHT) scales this shard's share of the partitions and of the load, for a
	// canary or a larger pod. It is from 1 to 10000, and the default is 100.
	Weight int

	// Pool (RINGSHARD_POOL) is a label selector on namespaces, such as "env=sandbox". The shards that have the same one
	// reconcile the objects in those namespaces, and nothing else. It needs a ring whose cache is Whole.
	Pool string

	// Controllers (RINGSHARD_CONTROLLERS) places controllers and runnables by name, where the plan would not:
	// "clustercache=everywhere,machine=sharded". The third place is "leader", and "*" stands for the other controllers.
	Controllers string

	// Pack (RINGSHARD_PACK) keeps the objects of the manager's cache compressed, which saves most of their
	// memory and costs some CPU. It works in any ring, and with none.
	Pack bool

	// PrintRing (RINGSHARD_PRINT_RING) makes the manager's Start write the ControllerRing and the RBAC
	// that its controllers need to standard output, and return without starting anything.
	// RINGSHARD_PRINT_NAMESPACE and RINGSHARD_PRINT_SERVICE_ACCOUNT say whom the shards run as,
	// RINGSHARD_PRINT_CACHE sets the mode, and RINGSHARD_PRINT_FILE names a file to write instead.
	PrintRing bool
}

// BindFlags adds --ring, --shard-name, --shard-weight, --lease-duration, --drain-timeout and --print-ring
// to fs. Values that are already set become the flags' defaults. A flag wins over the environment.
func (o *Options) BindFlags(fs *flag.FlagSet) {
	fs.StringVar(&o.Ring, "ring", o.Ring,
		"The ControllerRing to join. If this and RINGSHARD_RING are empty, the controller runs unsharded.")
	fs.StringVar(&o.Name, "shard-name", o.Name,
		"This shard's name in the ring. The default is the host name.")
	fs.Func("shard-weight", membership.WeightUsage, func(text string) (err error) {
		o.Weight, err = membership.ParseWeight(text)
		return err
	})
	fs.DurationVar(&o.LeaseDuration, "lease-duration", o.LeaseDuration,
		"How long this shard's partitions wait for it when it stops answering. At most 2m. The default is that of the leader election.")
	fs.DurationVar(&o.DrainTimeout, "drain-timeout", o.DrainTimeout,
		"How long a move waits for a partition to be quiet. The default is 10s.")
	fs.BoolVar(&o.PrintRing, "print-ring", o.PrintRing,
		"Write the ControllerRing and the RBAC that this program needs as YAML, and exit.")
}

func environment(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

func (o *Options) fromEnvironment() error {
	o.Ring = cmp.Or(strings.TrimSpace(o.Ring), environment("RINGSHARD_RING"))
	o.Name = cmp.Or(strings.TrimSpace(o.Name), environment("RINGSHARD_SHARD_NAME"))
	o.Controllers = cmp.Or(strings.TrimSpace(o.Controllers), environment(plan.Variable))
	o.Pool = cmp.Or(strings.TrimSpace(o.Pool), environment(pool.Variable))
	return errors.Join(
		checkVariables(),
		fill(&o.LeaseDuration, "RINGSHARD_LEASE_DURATION", time.ParseDuration, "a duration with its unit, such as 15s"),
		fill(&o.DrainTimeout, "RINGSHARD_DRAIN_TIMEOUT", time.ParseDuration, "a duration with its unit, such as 10s"),
		fill(&o.Weight, "RINGSHARD_SHARD_WEIGHT", membership.ParseWeight, "a whole number from 1 to 10000"),
		fill(&o.Pack, "RINGSHARD_PACK", strconv.ParseBool, "true or false"),
		fill(&o.Embedded, "RINGSHARD_EMBEDDED", strconv.ParseBool, "true or false"),
		fill(&o.PrintRing, "RINGSHARD_PRINT_RING", strconv.ParseBool, "true or false"),
	)
}

func fill[T comparable](field *T, variable string, parse func(string) (T, error), form string) (err error) {
	var zero T
	if text := environment(variable); *field == zero && text != "" {
		if *field, err = parse(strings.ToLower(text)); err != nil {
			return fmt.Errorf("%s is %.80q: it must be %s", variable, text, form)
		}
	}
	return nil
}

// identity has only a name if there is no ring.
func (o *Options) identity(of manager.Options) (membership.Options, error) {
	selector, err := pool.Canonical(o.Pool)
	if err == nil && selector != "" && o.Ring == "" {
		err = fmt.Errorf("%s is set, and there is no ring, so this process would reconcile every namespace: set RINGSHARD_EMBEDDED or RINGSHARD_RING as on the other replicas", pool.Variable)
	}
	if err != nil {
		return membership.Options{}, err
	}
	if o.Ring == "" {
		host, _ := os.Hostname()
		return membership.Options{Name: cmp.Or(o.Name, host)}, nil
	}
	identity := membership.Options{Ring: o.Ring, Name: o.Name, LeaseDuration: o.LeaseDuration, DrainTimeout: o.DrainTimeout, Weight: o.Weight, Pool: selector}
	if o.Embedded {
		identity.EmbeddedIn = election.LeaderLease(of).Namespace
	}
	if o.LeaseDuration == 0 && of.LeaseDuration != nil {
		identity.LeaseDuration = min((*of.LeaseDuration + time.Second - 1).Truncate(time.Second), protocol.MaxLeaseDuration)
	}
	if o.LeaseDuration == 0 && of.RenewDeadline != nil {
		// As controller-runtime does for its election.
		identity.RequestTimeout = min(*of.RenewDeadline, cmp.Or(identity.LeaseDuration, membership.DefaultLeaseDuration)) / 2
	}
	if err := identity.Complete(); err != nil {
		return identity, fmt.Errorf("setting up a shard of ring %q: %w", o.Ring, err)
	}
	return identity, nil
}
