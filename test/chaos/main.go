// Command chaos runs sharders and shards as real processes against a real control plane, breaks them
// in many ways, and has package checker judge the outcome. See README.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

func main() {
	opts := options{kinds: everyFault, out: os.Stdout}
	flag.DurationVar(&opts.duration, "duration", 20*time.Minute, "For how long faults begin.")
	flag.DurationVar(&opts.gap, "gap", 6*time.Second, "The mean time from the start of one fault to that of the next.")
	flag.Uint64Var(&opts.seed, "seed", 0, "The seed of the faults and of the users' changes. 0 picks one.")
	flag.DurationVar(&opts.lease, "lease-duration", defaultLease, "The shards' lease duration. Raise it on a machine that stalls for seconds.")
	flag.BoolVar(&opts.steps, "steps", false, "Build the shards to hand over in steps, as they do in a large ring.")
	flag.BoolVar(&opts.race, "race", false, "Build the shards with the race detector.")
	flag.BoolVar(&opts.whole, "whole", false, "Start with the ring's cache set to Whole.")
	flag.BoolVar(&opts.embedded, "embedded", false, "Run an embedded ring, with no CRD and no sharder.")
	from := flag.String("upgrade-from", "", "A git revision. Make two runs that upgrade a ring from it to this tree: sharders first, and shards first.")
	mutate := flag.Bool("mutants", false, "Run broken shards instead, and fail unless each is reported. Arguments select some by name.")
	flag.Parse()
	opts.seed = cmp.Or(opts.seed, 1+rand.Uint64N(1e9))
	if opts.embedded {
		opts.kinds = embeddedFaults
	}
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	// The signals stay caught to the end, so that a second Ctrl-C does not cut the clean-up short.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed stdout must not kill the run before its clean-up. Broken connections raise SIGPIPE too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var err error
	switch {
	case *mutate && *from != "":
		err = errors.New("--mutants and --upgrade-from do not go together")
	case opts.embedded && (*mutate || *from != ""):
		err = errors.New("--embedded goes with neither --mutants nor --upgrade-from")
	case *mutate:
		err = huntMutants(ctx, opts, flag.Args())
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	case *from != "":
		err = runUpgrades(ctx, opts, *from)
	default:
		err = run(ctx, opts, outcome.passed)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}
