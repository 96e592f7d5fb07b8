package membership

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// The defaults of Options.
const (
	DefaultLeaseDuration = 15 * time.Second
	DefaultDrainTimeout  = 10 * time.Second
)

// Options say which ring a Member joins, and as whom.
type Options struct {
	// Ring is the name of the ControllerRing, and Name that of the shard.
	Ring, Name string
	// EmbeddedIn is the namespace of a ring that is embedded, and otherwise empty.
	EmbeddedIn string
	// LeaseDuration is how long the sharder waits for a renewal. DrainTimeout is how long work may
	// run on in a partition that was taken away.
	LeaseDuration, DrainTimeout time.Duration
	// RequestTimeout is for a request about a Lease. Zero means a third of LeaseDuration, and at least a second.
	RequestTimeout time.Duration
	// Weight scales the shard's share. Zero means the default.
	Weight int
	// Pod is the pod whose status will show the end of this process, if any.
	Pod string
	// Whole says that the workload can work in a ring whose cache is Whole, and keeps Progress.Written in either mode.
	Whole bool
	// Offers says that the workload can decline a move: see Grant.Offered. Otherwise an offer is a plain revocation.
	Offers bool
	// Pools says that the workload obeys Grant.Sides. Pool is the selector of the shard's, in its canonical form.
	Pools bool
	Pool  string
	// Locked says that the shard may work only while the ring holds the leader lock: see SeeLock.
	Locked bool
}

// Embedded reports whether the shards keep their table themselves.
func (o *Options) Embedded() bool { return o.EmbeddedIn != "" }

// Complete cleans the options, fills in the defaults and checks the result.
func (o *Options) Complete() error {
	o.Ring = strings.ToLower(strings.TrimSpace(o.Ring))
	o.Name = strings.TrimSpace(o.Name)
	if o.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("--shard-name is empty and the host name cannot be read, so set it: %w", err)
		}
		o.Name = host
	}
	o.Name = strings.ToLower(o.Name)
	o.LeaseDuration = cmp.Or(o.LeaseDuration, DefaultLeaseDuration)
	o.RequestTimeout = max(cmp.Or(o.RequestTimeout, o.LeaseDuration/3), time.Second)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, DefaultDrainTimeout)

	var errs []error
	if o.Ring == "" {
		errs = append(errs, errors.New("--ring is empty: set it to the name of a ControllerRing"))
	} else if len(o.Ring) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(o.Ring)) > 0 {
		errs = append(errs, fmt.Errorf("--ring %.80q cannot be the name of a ControllerRing: use at most 63 letters, digits, '-' and '.', with a letter or digit at each end", o.Ring))
	}
	if len(validation.IsDNS1123Subdomain(o.Name)) > 0 {
		errs = append(errs, fmt.Errorf("--shard-name %.80q is not a valid name: use at most 253 letters, digits, '-' and '.', with a letter or digit at each end, as in a pod's name", o.Name))
	}
	if d := o.LeaseDuration; d < time.Second || d > protocol.MaxLeaseDuration || d%time.Second != 0 {
		errs = append(errs, fmt.Errorf("--lease-duration %s cannot be put on a Lease: use whole seconds from 1s to 2m", d))
	}
	if d := o.DrainTimeout; d < 0 || d > protocol.MaxDrainTimeout {
		errs = append(errs, fmt.Errorf("--drain-timeout %s is out of range: use a positive duration of at most 1h", d))
	}
	if o.Weight < 0 || o.Weight > protocol.MaxWeight {
		errs = append(errs, fmt.Errorf("--shard-weight %d is out of range: %w", o.Weight, errWeight))
	}
	return errors.Join(errs...)
}
