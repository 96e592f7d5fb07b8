package labeller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const (
	sourceAudit = "audit"
	sourceWatch = "watch"

	actionAdd    = "add"
	actionChange = "change"
	actionRemove = "remove"
)

var (
	patchesTotal = counter("ringshard_labeller_patches_total",
		"Labels that the labeller wrote, by what found the object (audit, watch) and by action (add, change, remove).", "source", "action")
	missed = counter("ringshard_labeller_webhook_misses_total",
		"New objects that the labeller had to put right although the webhook should have labelled them.")
	errorsTotal = counter("ringshard_labeller_errors_total",
		"Attempts to label an object that failed.")
	audits = counter("ringshard_labeller_audits_total",
		"Finished audits, by scope (cluster, namespace).", "scope")
	flawedChains = counter("ringshard_labeller_flawed_chains_total",
		"Objects found with a chain of owners that cannot be followed, by reason (OwnerCycle, OwnerChainTooDeep).", "reason")
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"ring"}, labels...))
}

func countPatch(ring, source string, from, to placement.Label) {
	action := actionChange
	if !from.Present {
		action = actionAdd
	} else if !to.Present {
		action = actionRemove
	}
	patchesTotal.WithLabelValues(ring, source, action).Inc()
}

// ForgetRing drops the metric series of a ring that is gone.
func ForgetRing(ring string) {
	for _, vec := range []*prometheus.CounterVec{patchesTotal, missed, errorsTotal, audits, flawedChains} {
		vec.DeletePartialMatch(prometheus.Labels{"ring": ring})
	}
}
