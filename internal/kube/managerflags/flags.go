// Package managerflags binds the flags that every Kubebuilder manager has.
package managerflags

import (
	"flag"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Flags holds the values of the flags. Read them once the flag set is parsed.
type Flags struct {
	metricsAddress, probeAddress string
	metricsSecure                bool
	zap                          zap.Options
}

// Bind adds --metrics-bind-address, --metrics-secure, --health-probe-bind-address and the --zap flags.
func Bind(set *flag.FlagSet) *Flags {
	f := &Flags{}
	set.StringVar(&f.metricsAddress, "metrics-bind-address", "0", "Address of the metrics endpoint, such as :8443. 0 turns it off.")
	set.BoolVar(&f.metricsSecure, "metrics-secure", true, "Serve metrics over HTTPS, and only to clients that the API server authorizes.")
	set.StringVar(&f.probeAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz. 0 turns them off.")
	f.zap.BindFlags(set)
	return f
}

// Logger returns the logger that the flags describe.
func (f *Flags) Logger() logr.Logger {
	return zap.New(zap.UseFlagOptions(&f.zap))
}

// Options returns manager options with the metrics and probe servers set.
func (f *Flags) Options() manager.Options {
	metrics := metricsserver.Options{BindAddress: f.metricsAddress, SecureServing: f.metricsSecure}
	if f.metricsSecure {
		metrics.FilterProvider = authorizeScrapes
	}
	return manager.Options{Metrics: metrics, HealthProbeBindAddress: f.probeAddress}
}
