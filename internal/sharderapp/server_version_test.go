package sharderapp_test

import (
	"context"
	"encoding/json"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/version"

	"github.com/ringshard/ringshard/internal/sharderapp"
	"github.com/ringshard/ringshard/test/testenv"
)

var _ = DescribeTable("A sharder that starts on Kubernetes", func(ctx SpecContext, gitVersion string, outcome types.GomegaMatcher) {
	proxy, err := testenv.NewProxy(sharderConfig)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(proxy.Close)
	run, wentOn := context.WithCancel(ctx)
	defer wentOn()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Path == "/version" {
			_ = json.NewEncoder(w).Encode(version.Info{GitVersion: gitVersion})
		} else {
			wentOn()
		}
	})
	Expect(sharderapp.Run(run, proxy.Config, sharderapp.DefaultOptions())).To(outcome)
},
	Entry("1.30 says what it needs", "v1.30.14-eks-5e0fdde", MatchError(ContainSubstring("runs Kubernetes 1.30.14, and Ringshard needs 1.31 or later"))),
	Entry("1.31 goes on", "v1.31.0-gke.1000", Succeed()),
	Entry("of no known version goes on", "", Succeed()),
)
