// Package supervisor makes a shard of a program that knows nothing of Ringshard. It is the
// membership.Workload that keeps a child process running with a label selector for its partitions.
package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	"github.com/ringshard/ringshard/internal/shard/membership"
)

const (
	// Placeholder stands for the selector in the child's arguments and environment.
	Placeholder = "{selector}"
	// SelectorVariable is the environment variable that always has the selector.
	SelectorVariable = "RINGSHARD_SELECTOR"

	// DefaultRestartDelay is enough for the grants that one join or leave brings to arrive together.
	DefaultRestartDelay = time.Second
	maxRestartDelay     = time.Minute
)

// Options say what to run, and as which shard.
type Options struct {
	membership.Options
	// RestartDelay is how long the partitions must stand still before the child is started for them.
	RestartDelay time.Duration
	// Command is the program and its arguments.
	Command []string
	// NeverDeletesUnlisted is the user's word. Nothing here could find out, and the damage would be done at the first start.
	NeverDeletesUnlisted bool
	// LeaderLease is the one that the program has elected its leader through, as NAME or NAMESPACE/NAME, or empty.
	LeaderLease string

	// path is where the program was found.
	path string
	// leaderLease has no namespace if it is in the ring's.
	leaderLease cache.ObjectName
}

// Complete cleans and checks the options, and finds the program. If it cannot, the error wraps an
// *exec.Error.
func (o *Options) Complete() (err error) {
	if len(o.Command) == 0 {
		return errors.New("there is no program to run: give it, with its arguments, after --")
	}
	if err := o.Options.Complete(); err != nil {
		return err
	}
	if o.RestartDelay < 0 || o.RestartDelay > maxRestartDelay {
		return fmt.Errorf("--restart-delay %s is out of range: use a duration from 0s to 1m", o.RestartDelay)
	}
	if err := o.parseLeaderLease(); err != nil {
		return err
	}
	if !o.NeverDeletesUnlisted {
		return errors.New("a program that deletes what it does not see listed, such as DNS records or database users, " +
			"would delete those of all other shards: if yours never does, say so with --never-deletes-unlisted")
	}
	if o.path, err = exec.LookPath(o.Command[0]); err != nil {
		hint := ""
		if strings.ContainsAny(o.Command[0], " \t\r\n") {
			hint = " (no shell is involved: give each argument on its own)"
		}
		return fmt.Errorf("cannot run the program%s: %w", hint, err)
	}
	return nil
}

func (o *Options) parseLeaderLease() (err error) {
	text := strings.ToLower(strings.TrimSpace(o.LeaderLease))
	if o.Locked = text != ""; !o.Locked {
		return nil
	}
	o.leaderLease, err = cache.ParseObjectName(text)
	if namespace := o.leaderLease.Namespace; err != nil || len(validation.IsDNS1123Subdomain(o.leaderLease.Name)) > 0 ||
		namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("--leader-lease %.80q cannot be a Lease: write NAME or NAMESPACE/NAME, as `kubectl get leases -A` shows them", o.LeaderLease)
	}
	return nil
}

// withSelector returns the words with the selector in place of each Placeholder.
func withSelector(words []string, selector string) []string {
	words = slices.Clone(words)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], Placeholder, selector)
	}
	return words
}
