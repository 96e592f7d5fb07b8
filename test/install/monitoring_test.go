package install

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

// alerts returns the shipped rules, and the same as a rule file.
func alerts() (rules []rule, file []byte) {
	GinkgoHelper()
	var resource struct{ Spec json.RawMessage }
	var spec struct{ Groups []struct{ Rules []rule } }
	Expect(yaml.Unmarshal(read("config/monitoring/alerts.yaml"), &resource)).To(Succeed())
	Expect(json.Unmarshal(resource.Spec, &spec)).To(Succeed())
	for _, group := range spec.Groups {
		rules = append(rules, group.Rules...)
	}
	Expect(rules).NotTo(BeEmpty())
	return rules, resource.Spec
}

// dashboardQueries returns the PromQL of the panels and the variables, for the checksum ring.
func dashboardQueries() (queries []string) {
	GinkgoHelper()
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	Expect(json.Unmarshal(read("config/monitoring/dashboard.json"), &dashboard)).To(Succeed())
	variables := strings.NewReplacer("$ring", checksums.Ring, "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		Expect(panel.Targets).NotTo(BeEmpty())
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`label_values\((.*), (\w+)\)`).ReplaceAllString(variable.Query, "sum by ($2) ($1)"))
		}
	}
	Expect(queries).NotTo(BeEmpty())
	return queries
}

func promtoolTest(ctx context.Context, tests []byte) {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	_, rules := alerts()
	rules = regexp.MustCompile(`"runbook_url":"[^"]*",`).ReplaceAll(rules, nil) // They have a spec of their own.
	Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "tests.yaml"), tests, 0o600)).To(Succeed())
	output, err := exec.CommandContext(ctx, testenv.Binary("promtool"), "test", "rules", filepath.Join(dir, "tests.yaml")).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "`make promtool` installs promtool. It said: %s", output)
}

type series struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

// replay turns a scrape into series that rise for five minutes, with the labels that Prometheus adds.
func replay(pod string, metrics testenv.Metrics) (all []series) {
	for name, family := range metrics {
		for _, m := range family.GetMetric() {
			pairs := []string{`namespace="n"`, fmt.Sprintf("pod=%q", pod)}
			for _, pair := range m.GetLabel() {
				pairs = append(pairs, fmt.Sprintf("%s=%q", pair.GetName(), pair.GetValue()))
			}
			labels := strings.Join(pairs, ",")
			if m.Histogram == nil {
				all = append(all, series{name + "{" + labels + "}", "1+1x5"})
			}
			for _, bucket := range m.GetHistogram().GetBucket() {
				all = append(all, series{fmt.Sprintf(`%s_bucket{%s,le="%v"}`, name, labels, bucket.GetUpperBound()), "1+1x5"})
			}
		}
	}
	return all
}

var (
	// A metric's name has an underscore, and is neither called nor part of a label's value.
	selectorPattern = regexp.MustCompile(`(?:^|[ (])([a-z]+_\w+(?:\{[^}]*\})?)(?:$|[ )\[])`)
	groupingPattern = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
)

// expectData fails unless each query, and each selector in it with the labels that the query groups
// by, finds something among the series.
func expectData(ctx context.Context, input []series, queries []string, whole bool) {
	GinkgoHelper()
	type sample struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
	type check struct {
		Expr     string   `json:"expr"`
		EvalTime string   `json:"eval_time"`
		Samples  []sample `json:"exp_samples"`
	}
	var checks []check
	nonEmpty := func(expr string) {
		checks = append(checks, check{"group(" + expr + ")", "5m", []sample{{"{}", 1}}})
	}
	for _, query := range queries {
		if whole {
			nonEmpty(query)
		}
		selectors := selectorPattern.FindAllStringSubmatch(query, -1)
		Expect(selectors).NotTo(BeEmpty(), query)
		for _, selector := range selectors {
			nonEmpty(selector[1])
			for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
				for label := range strings.SplitSeq(grouping[1], ", ") {
					nonEmpty(fmt.Sprintf(`%s unless on (%s) vector(1)`, selector[1], label))
				}
			}
		}
	}
	tests, err := json.Marshal(map[string][]map[string]any{"tests": {{"interval": "1m", "input_series": input, "promql_expr_test": checks}}})
	Expect(err).NotTo(HaveOccurred())
	promtoolTest(ctx, tests)
}

var _ = Describe("The alerts", func() {
	It("fire when they should, and only then", func(ctx SpecContext) {
		promtoolTest(ctx, read("test/install/testdata/alerts_test.yaml"))
	})

	It("each have a test and a remedy", func() {
		rules, _ := alerts()
		for _, r := range slices.DeleteFunc(rules, func(r rule) bool { return r.Alert == "" }) {
			Expect(string(read("test/install/testdata/alerts_test.yaml"))).To(ContainSubstring("- alertname: " + r.Alert + "\n"))
			Expect(string(read("docs/troubleshooting.md"))).To(ContainSubstring("### " + r.Alert + "\n"))
			Expect(r.Annotations["runbook_url"]).To(HaveSuffix("/docs/troubleshooting.md#" + strings.ToLower(r.Alert)))
		}
	})

	It("render with the dashboard and a ServiceMonitor that finds every overlay's metrics", func() {
		objects := render("config/monitoring")
		Expect(ofKind[corev1.ConfigMap](objects, "ConfigMap")).To(ConsistOf(HaveField("Data", HaveKey("ringshard.json"))))
		monitor := ofKind[struct {
			Spec struct {
				Selector          metav1.LabelSelector `json:"selector"`
				NamespaceSelector struct {
					MatchNames []string `json:"matchNames"`
				} `json:"namespaceSelector"`
			} `json:"spec"`
		}](objects, "ServiceMonitor")[0].Spec
		for _, overlay := range []string{"sharder", "checksum-controller", "namespace-controller"} {
			service := ofKind[corev1.Service](render("config/overlays/"+overlay), "Service")[0]
			Expect(monitor.NamespaceSelector.MatchNames).To(ContainElement(service.Namespace))
			for key, value := range monitor.Selector.MatchLabels {
				Expect(service.Labels).To(HaveKeyWithValue(key, value))
			}
		}
	})
})

var _ = Describe("The running binaries", Ordered, ContinueOnFailure, func() {
	var (
		kubeconfigs = map[string]string{}
		input       []series
		exported    = testenv.Metrics{}
		ofSharder   testenv.Metrics
	)

	BeforeAll(func(ctx SpecContext) {
		for _, overlay := range []string{"sharder", "checksum-controller", "namespace-controller"} {
			var err error
			kubeconfigs[overlay], err = cluster.Install(overlay)
			Expect(err).NotTo(HaveOccurred())
		}
		// These Secrets are older than the webhook, so the labeller has work too.
		Expect(checksums.Create(ctx, cluster.Client, "early", 3)).To(Succeed())
		sharder, err := cluster.RunSharder(ctx, kubeconfigs["sharder"], "--leader-elect")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(sharder.Kill)
		fleet := &checksums.Fleet{Cluster: cluster, Kubeconfig: kubeconfigs["checksum-controller"]}
		DeferCleanup(fleet.Kill)
		Expect(fleet.Start(ctx, "shard")).To(Succeed())
		Eventually(func() error { return checksums.Verify(ctx, cluster.Client, "early", 3) }).Should(Succeed())
		Eventually(func(g Gomega) {
			probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "early", Name: "probe"}}
			g.Expect(cluster.Client.Create(ctx, probe, client.DryRunAll)).To(Succeed())
			g.Expect(probe.Labels).NotTo(BeEmpty())
			ofSharder, err = sharder.Metrics(ctx)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(ofSharder.Sum("ringshard_labeller_audits_total", "ring="+checksums.Ring)).NotTo(BeZero())
			g.Expect(ofSharder.Sum("ringshard_ring_workers", "ring="+checksums.Ring)).To(BeEquivalentTo(5))
		}).Should(Succeed())

		embedded := &checksums.Fleet{Cluster: cluster, Kubeconfig: cluster.Kubeconfig, Namespace: "early", Embedded: true}
		DeferCleanup(embedded.Kill)
		Expect(embedded.Start(ctx, "shard")).To(Succeed())

		for pod, manager := range map[string]*testenv.Manager{"sharder": sharder, "shard": fleet.Shards["shard"], "embedded": embedded.Shards["shard"]} {
			metrics, err := manager.Metrics(ctx)
			Expect(err).NotTo(HaveOccurred())
			input = append(input, replay(pod, metrics)...)
			maps.Copy(exported, metrics)
		}
	})

	// A counter that appears only with its first increase hides that increase from rate().
	It("export what the alerts ask for, before anything has gone wrong", func(ctx SpecContext) {
		rules, _ := alerts()
		var queries []string
		for _, r := range rules {
			queries = append(queries, r.Expr)
		}
		expectData(ctx, input, queries, false)
	})

	It("show the sharder's three controllers at work", func() {
		reconciles := map[string]uint64{}
		for _, series := range ofSharder["controller_runtime_reconcile_time_seconds"].GetMetric() {
			reconciles[series.GetLabel()[0].GetValue()] = series.GetHistogram().GetSampleCount()
		}
		for _, controller := range []string{"sharder", "shardlease", "webhook"} {
			Expect(reconciles).To(HaveKeyWithValue(controller, BeNumerically(">", 0)))
		}
	})

	It("give every query of the dashboard a result", func(ctx SpecContext) {
		expectData(ctx, input, dashboardQueries(), true)
	})

	It("export the metrics that docs/monitoring.md lists, and no others", func() {
		var documented []string
		for _, row := range regexp.MustCompile("(?m)^\\| `(ringshard_\\w+)`").FindAllSubmatch(read("docs/monitoring.md"), -1) {
			documented = append(documented, string(row[1]))
		}
		ours := slices.DeleteFunc(slices.Collect(maps.Keys(exported)), func(name string) bool { return !strings.HasPrefix(name, "ringshard_") })
		Expect(ours).To(ConsistOf(documented))
	})

	It("serve secure metrics only to those who have the reader's role", func(ctx SpecContext) {
		address, err := testenv.FreeAddress()
		Expect(err).NotTo(HaveOccurred())
		process, err := cluster.Run(testenv.Binary("namespace-controller"), "--kubeconfig="+kubeconfigs["namespace-controller"],
			"--ring=namespace", "--metrics-bind-address="+address, "--metrics-secure", "--health-probe-bind-address=0")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(process.Kill)
		Expect(cluster.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: "scraper"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "ringshard-metrics-reader"},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "checksum-system", Name: "checksum-controller-manager"}},
		})).To(Succeed())

		selfSigned := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
		scrapeAs := func(overlay string) (int, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/metrics", nil)
			if overlay != "" {
				config, err := clientcmd.BuildConfigFromFlags("", kubeconfigs[overlay])
				Expect(err).NotTo(HaveOccurred())
				request.Header.Set("Authorization", "Bearer "+config.BearerToken)
			}
			response, err := selfSigned.Do(request)
			if err != nil {
				return 0, err
			}
			return response.StatusCode, response.Body.Close()
		}
		Eventually(scrapeAs).WithArguments("").Should(Equal(http.StatusUnauthorized))
		Eventually(scrapeAs).WithArguments("sharder").Should(Equal(http.StatusForbidden))
		Eventually(scrapeAs).WithArguments("checksum-controller").Should(Equal(http.StatusOK))
	})
})
