package sharderapp

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/ringshard/ringshard/internal/labeller"
	"github.com/ringshard/ringshard/internal/webhook"
)

// Options configure a sharder. Start from DefaultOptions.
type Options struct {
	// Manager has the metrics and probe addresses, and may have a logger.
	Manager            manager.Options
	Namespace          string
	LeaderElect        bool
	WebhookBindAddress string
	WebhookURL         string
	LabelWorkers       int
	LabelRate          float64
	// CertificateLifetime is that of the webhook's certificate authority. Zero means a year.
	CertificateLifetime time.Duration
}

// DefaultOptions returns the flags' defaults, with metrics and probes off.
func DefaultOptions() Options {
	return Options{
		Manager:            manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}},
		Namespace:          "ringshard-system",
		WebhookBindAddress: ":9443",
		LabelWorkers:       labeller.DefaultWorkers,
	}
}

// BindFlags adds the sharder's own flags.
func (o *Options) BindFlags(set *flag.FlagSet) {
	set.StringVar(&o.Namespace, "namespace", o.Namespace, "Namespace of the sharder's Service, certificate Secret and leader Lease.")
	set.BoolVar(&o.LeaderElect, "leader-elect", o.LeaderElect, "Elect one replica to label objects and assign partitions. Every replica serves the webhook.")
	set.StringVar(&o.WebhookBindAddress, "webhook-bind-address", o.WebhookBindAddress, "Address that the webhook listens on.")
	set.StringVar(&o.WebhookURL, "webhook-url", o.WebhookURL, "Base URL at which the API server reaches the webhook, such as https://127.0.0.1:9443. Without it, the API server calls the Service "+webhook.ServiceName+".")
	set.IntVar(&o.LabelWorkers, "label-workers", o.LabelWorkers, "How many objects of one ring are labelled at once.")
	set.Float64Var(&o.LabelRate, "label-rate", o.LabelRate, "Most label patches a second, over all rings. 0 means no limit.")
}

// validate also returns the options of the webhook.
func (o *Options) validate() (webhook.Options, error) {
	var errs []error
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		errs = append(errs, fmt.Errorf("--namespace %q is not the name of a namespace: %s", o.Namespace, strings.Join(problems, "; ")))
	}
	if o.LabelWorkers < 1 {
		errs = append(errs, fmt.Errorf("--label-workers must be at least 1, not %d", o.LabelWorkers))
	}
	if o.LabelRate < 0 || math.IsNaN(o.LabelRate) {
		errs = append(errs, fmt.Errorf("--label-rate must be positive, or 0 for no limit, not %v", o.LabelRate))
	}

	host, portText, _ := net.SplitHostPort(o.WebhookBindAddress)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		errs = append(errs, fmt.Errorf("--webhook-bind-address %q must be an address with a port, such as :9443", o.WebhookBindAddress))
	}
	hook := webhook.Options{
		Namespace: o.Namespace, Host: host, Port: int(port), URL: o.WebhookURL,
		ServerName: webhook.ServiceName + "." + o.Namespace + ".svc", CertificateLifetime: o.CertificateLifetime,
	}
	if o.WebhookURL != "" {
		base, err := url.Parse(o.WebhookURL)
		if err != nil || base.Scheme != "https" || base.Hostname() == "" || base.User != nil || strings.ContainsAny(o.WebhookURL, "?#") {
			errs = append(errs, fmt.Errorf("--webhook-url %q must be an https URL with no user, query or fragment, such as https://127.0.0.1:9443", o.WebhookURL))
		} else {
			hook.ServerName = base.Hostname()
		}
	}
	return hook, errors.Join(errs...)
}
