package conformance_test

import (
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"
)

// difference is what some subjects do instead of what a spec wants.
type difference struct {
	subjects []string
	// spec is the text of the It.
	spec  string
	roles []role
	// instead replaces the value that the spec passes to want.
	instead any
	reason  string
}

func (d *difference) appliesNow(s *subject) bool {
	return d.spec == CurrentSpecReport().LeafNodeText && slices.Contains(d.subjects, s.name)
}

// checked has the roles for which the running spec has taken a difference's value.
var checked sync.Map

// want returns what the spec must observe: controller-runtime's behaviour, or the subject's known
// difference from it. So the spec fails when a difference is gone, as it does when there is a new one.
func want[T any](k *kind, standard T) T {
	GinkgoHelper()
	for _, d := range differences {
		if d.appliesNow(k.subject) && slices.Contains(d.roles, k.role) {
			k.Expect(d.instead).NotTo(Equal(standard), "an entry of differences states no difference")
			AddReportEntry("If this difference is gone for a "+string(k.role)+", remove its entry", d.reason, ReportEntryVisibilityFailureOrVerbose)
			checked.Store(k.role, true)
			return d.instead.(T)
		}
	}
	return standard
}

// expectWhether waits for something to happen, or watches for that long that it does not.
func (k *kind) expectWhether(happens bool, happened func() bool, quiet time.Duration) {
	GinkgoHelper()
	if happens {
		k.Eventually(happened).Should(BeTrue())
	} else {
		k.Consistently(happened, quiet).Should(BeFalse())
	}
}

func expectDifferencesChecked(s *subject) {
	defer checked.Clear()
	for _, d := range differences {
		for _, r := range d.roles {
			if _, ok := checked.Load(r); !ok && d.appliesNow(s) && CurrentSpecReport().State == types.SpecStatePassed {
				Fail("The spec has an entry in differences, but does not call want for a " + string(r))
			}
		}
	}
}

var _ = ReportAfterSuite("every difference belongs to a spec", func(report Report) {
	for _, d := range differences {
		for _, name := range d.subjects {
			Expect(slices.ContainsFunc(report.SpecReports, func(spec SpecReport) bool {
				return spec.LeafNodeText == d.spec && slices.Contains(spec.Labels(), name)
			})).To(BeTrue(), "subject %q has no spec %q", name, d.spec)
		}
	}
})
