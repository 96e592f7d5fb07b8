package cli

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os/exec"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/kube/managerflags"
	"github.com/ringshard/ringshard/internal/shard/membership"
	"github.com/ringshard/ringshard/internal/shard/supervisor"
	"github.com/ringshard/ringshard/internal/shard/supervisor/child"
	"github.com/ringshard/ringshard/internal/shard/supervisor/restart"
)

// runProbeAddress is not Kubebuilder's :8081, which the child is likely to take.
const runProbeAddress = ":8091"

func (a *app) runCommand() *cobra.Command {
	var opts supervisor.Options
	serverFlags := flag.NewFlagSet("", flag.ContinueOnError)
	servers := managerflags.Bind(serverFlags)
	probes := serverFlags.Lookup("health-probe-bind-address")
	utilruntime.Must(probes.Value.Set(runProbeAddress))

	cmd := &cobra.Command{
		Use:   "run --ring RING --never-deletes-unlisted [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Run an unmodified controller as a shard (Linux only)",
		Long: `Join a ring, and keep a program running on exactly the partitions that this shard holds.

A program that deletes what it does not see listed, such as DNS records or database users, cannot
be sharded this way: each shard would delete what belongs to the others.

The label selector for those partitions replaces {selector} in the program's arguments and
environment, and is in RINGSHARD_SELECTOR. When the partitions change, the program is restarted.
With no partitions, it does not run. Its own leader election must be off, and the ring must say
cache: Share. With --leader-lease, the shards and an unsharded replica exclude each other.`,
		Example: `  {ringshard} run --ring flux --never-deletes-unlisted -- kustomize-controller --watch-label-selector={selector}`,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Command = args
			return a.run(cmd, opts, servers)
		},
	}
	flags := cmd.Flags()
	// All that follows the program is the program's, even without "--".
	flags.SetInterspersed(false)
	flags.StringVar(&opts.Ring, "ring", "", "Name of the ControllerRing to join.")
	flags.BoolVar(&opts.NeverDeletesUnlisted, "never-deletes-unlisted", false, "Required. Confirms that the program never deletes something because no listed object accounts for it.")
	flags.StringVar(&opts.LeaderLease, "leader-lease", "", "The program's leader Lease, as [NAMESPACE/]NAME, which the shards then hold together. The default namespace is the ring's leaseNamespace.")
	flags.StringVar(&opts.Name, "shard-name", "", "Name of this shard, unique in the ring. The default is the host name.")
	flags.Func("shard-weight", membership.WeightUsage, func(text string) (err error) {
		opts.Weight, err = membership.ParseWeight(text)
		return err
	})
	flags.DurationVar(&opts.LeaseDuration, "lease-duration", membership.DefaultLeaseDuration, "How long a silent shard keeps its partitions. The program is killed after two thirds of it.")
	flags.DurationVar(&opts.DrainTimeout, "drain-timeout", membership.DefaultDrainTimeout, "Time from SIGTERM to SIGKILL when the program is stopped.")
	flags.DurationVar(&opts.RestartDelay, "restart-delay", supervisor.DefaultRestartDelay,
		fmt.Sprintf("How long to wait for further changes before starting the program anew. Changes that keep coming delay it at most %d times as long.", restart.MostDelays))
	flags.AddGoFlagSet(serverFlags)
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("ring", a.completing(completeRings)))
	return cmd
}

func (a *app) run(cmd *cobra.Command, opts supervisor.Options, servers *managerflags.Flags) error {
	if supervisor.ErrUnsupported != nil {
		return supervisor.ErrUnsupported
	}
	err := opts.Complete()
	switch _, unusable := errors.AsType[*exec.Error](err); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return &exitError{status: child.StatusNotFound, cause: err}
	case unusable:
		return &exitError{status: child.StatusCannotRun, cause: err}
	case err != nil:
		return err
	}

	log, options := servers.Logger(), servers.Options()
	logf.SetLogger(log)
	klog.SetLogger(log)
	options.Logger = log.WithName("ringshard")
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	if err := warnOfWhole(cmd.Context(), config, opts.Ring, options.Logger); err != nil {
		return err
	}
	status, err := supervisor.Run(cmd.Context(), config, opts, options)
	if err != nil || status == 0 {
		return err
	}
	return &exitError{status: status}
}
