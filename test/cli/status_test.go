package cli_test

import (
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/testenv"
)

// proxied returns a proxy, and the flag that makes a command use it.
func proxied() (*testenv.Proxy, string) {
	proxy := must(testenv.NewProxy(cluster.Config))
	DeferCleanup(proxy.Close)
	return proxy, "--server=" + proxy.Config.Host
}

func (r *ring) fill(secrets int) {
	GinkgoHelper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range secrets {
		group.Go(func() error {
			return cluster.Client.Create(ctx, &corev1.Secret{ObjectMeta: r.meta("s"+strconv.Itoa(i), i%4)})
		})
	}
	Expect(group.Wait()).To(Succeed())
}

var _ = Describe("status", func() {
	It("keeps to its public format", func() {
		r := newRing("format")
		r.join("a", "0", "1")
		r.join("b", "2", "")
		r.fill(6)
		owner := create(&corev1.Secret{ObjectMeta: r.meta("unlabelled", -1)})
		create(&corev1.Secret{ObjectMeta: r.meta("out-of-range", 4)})
		create(&corev1.ConfigMap{ObjectMeta: controlledBy(r.meta("child", -1), "Secret", owner)})
		create(&corev1.ConfigMap{ObjectMeta: r.meta("of-no-concern", -1)})

		want := `{"apiVersion": "cli.ringshard.dev/v1alpha1", "kind": "StatusReport", "time": "", "rings": [{
			"name": "format", "leaseNamespace": "format", "partitionBy": "Object", "cache": "Share", "partitions": 4, "conditions": [],
			"sharder": {"state": "Unknown",
				"message": "No namespace has a Lease ringshard-sharder, so the conditions may be out of date. Check that the sharder runs."},
			"held": {"count": 2, "ranges": "0,2", "objects": 3},
			"moving": {"count": 1, "ranges": "1", "objects": 2},
			"unowned": {"count": 1, "ranges": "3", "objects": 1},
			"shards": [
				{"name": "a", "state": "Active", "weight": 100, "lease": "` + protocol.LeaseName("format", "a") + `", "renewTime": "2200-01-01T00:00:00Z",
				 "partitions": {"count": 2, "ranges": "0-1", "objects": 4}},
				{"name": "b", "state": "Active", "weight": 100, "lease": "` + protocol.LeaseName("format", "b") + `", "renewTime": "2200-01-01T00:00:00Z",
				 "partitions": {"count": 1, "ranges": "2", "objects": 1}}],
			"moves": [{"from": "a", "partitions": {"count": 1, "ranges": "1", "objects": 2}, "waitingFor": "Drain",
				"message": "a to end its work in them (drain timeout 10s)"}],
			"resources": [
				{"group": "", "resource": "secrets", "labelled": 6, "unlabelled": 2},
				{"group": "", "resource": "configmaps", "labelled": 0, "unlabelled": 1}],
			"problems": []}]}`
		timeless := func(text string) string {
			return regexp.MustCompile(`"time": ?"[^"]+Z"`).ReplaceAllString(text, `"time": ""`)
		}
		Expect(timeless(output("status", " Format ", "-o", "JSON"))).To(MatchJSON(want))
		Expect(timeless(string(must(yaml.YAMLToJSON([]byte(output("status", "-oyaml"))))))).To(MatchJSON(want))
		Expect(output("status", "--no-objects", "-ojson")).NotTo(Or(ContainSubstring(`"objects"`), ContainSubstring(`"resources"`)))
	})

	It("counts with paged lists of metadata", func() {
		newRing("paged").fill(510)
		proxy, server := proxied()
		var pages, whole atomic.Int32
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
			if r.URL.Path == "/api/v1/secrets" {
				pages.Add(1)
				if r.URL.Query().Get("limit") != "500" || !regexp.MustCompile(`^[^,]*as=PartialObjectMetadataList`).MatchString(r.Header.Get("Accept")) {
					whole.Add(1)
				}
			}
			apiServer.ServeHTTP(w, r)
		})
		Expect(output("status", "paged", server)).To(MatchRegexp(`Objects: +510 secrets\n`))
		Expect(pages.Load()).To(BeNumerically(">=", 2))
		Expect(whole.Load()).To(BeZero())
	})

	It("shows the rest of a ring that lists an unknown resource", func() {
		r := newRing("typo")
		r.fill(1)
		r.Spec.Resources = append(r.Spec.Resources, v1alpha1.RingResource{GroupResource: v1alpha1.GroupResource{Group: "apps", Resource: "deploymnets"}})
		Expect(cluster.Client.Update(ctx, r.ControllerRing)).To(Succeed())
		Expect(output("status", "typo")).To(And(MatchRegexp(`Problem: .*deploymnets`), ContainSubstring("1 secrets")))
	})

	It("says what each shard caches, and which line of the program made it hold a type whole", func() {
		r := newRing("cached")
		r.join("silent", "0", "")
		lease := r.join("a", "1-3", "")
		told := protocol.ParseLease(lease)
		told.Report.Cached = protocol.Cached{Objects: 77, Whole: "Secret: a List at main.go:12\r\n\nWidget.example.com: \x1b[2J\u202e\tb\n"}
		told.WriteTo(lease)
		Expect(cluster.Client.Update(ctx, lease)).To(Succeed())

		Expect(output("status", "cached")).To(And(
			MatchRegexp(`\na +Active .*% +77 +-\nsilent +Active .*% +- +-\n`),
			MatchRegexp(`\na +Secret +a List at main.go:12\na +Widget.example.com +\\x1b\[2J\\u202e\\tb\n`),
		))
		for _, format := range []string{"json", "yaml"} {
			text := output("status", "cached", "-o", format)
			Expect(text).To(MatchRegexp(`^[[:print:]\n]+$`))
			var doc struct{ Rings []ringstatus.Ring }
			Expect(yaml.Unmarshal([]byte(text), &doc)).To(Succeed())
			Expect(doc.Rings[0].Shards).To(HaveExactElements(
				HaveField("Cached", Equal(&ringstatus.Cached{Objects: 77, Whole: []ringstatus.WholeType{
					{Type: "Secret", Cause: "a List at main.go:12"}, {Type: "Widget.example.com", Cause: "\x1b[2J\u202e\tb"},
				}})),
				HaveField("Cached", BeNil()),
			))
		}
	})

	It("works for whoever has the shipped ringshard-viewer, as where does for an object that they may get", func() {
		r := newRing("viewed")
		r.join("a", "0-3", "")
		r.fill(1)
		must(cluster.Install("sharder"))
		kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=ringshard-viewer", "--user=viewer")
		kubectl("create", "role", "getter", "--verb=get", "--resource=secrets", "-n", r.Name)
		kubectl("create", "rolebinding", "getter", "--role=getter", "--user=viewer", "-n", r.Name)
		Eventually(func() int { return start("where", "secret/s0", "-n", r.Name, "--as=viewer").Wait().ExitCode() }).Should(BeZero())

		status := start("status", r.Name, "--as=viewer")
		Expect(succeeded(status)).To(And(MatchRegexp(`\na +Active`), Not(ContainSubstring("cannot be read"))))
		Expect(status.Err).To(gbytes.Say(`^warning: .*--no-objects.*cannot list resource "secrets"`))
	})

	It("does not let the cluster drive the terminal", func() {
		const hostile = "\x1b[2J\u009b31m\a\b\r\x7f"
		r := newRing("hostile")
		lease := r.join("a", "0-3", "")
		lease.Annotations[protocol.AnnotationReport] = hostile
		r.table.Spec.Shards[0].Name = "a" + hostile
		r.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "False", Reason: "Bad", Message: hostile, LastTransitionTime: metav1.Now()}}
		Expect(cluster.Client.Update(ctx, lease)).To(Succeed())
		Expect(cluster.Client.Update(ctx, r.table)).To(Succeed())
		Expect(cluster.Client.Status().Update(ctx, r.ControllerRing)).To(Succeed())
		r.fill(1)
		for _, format := range []string{"", "json", "yaml"} {
			for _, text := range []string{output("status", "--output="+format), output("where", "secret/s0", "-n", r.Name, "--output="+format)} {
				Expect(text).To(And(ContainSubstring("[2J"), MatchRegexp(`^[[:print:]\n█░]+$`)))
			}
		}
		Expect(failure("where", "clusterrole/x"+hostile)).To(ContainSubstring(`x\x1b[2J`))
	})

	It("follows changes with --watch, through an outage, until Ctrl-C", func() {
		r := newRing("watched")
		proxy, server := proxied()
		watch := start("status", "watched", "--watch", server)
		Eventually(watch).Should(gbytes.Say("No shard has joined"))
		proxy.Cut()
		Eventually(watch.Err).Should(gbytes.Say(`warning: cannot reach the cluster.*still trying`))
		r.join("a", "0-3", "")
		proxy.Intercept(nil)
		Eventually(watch).Should(gbytes.Say(`a +Active`))
		Eventually(watch.Interrupt()).Should(gexec.Exit(0))

		watch = start("status", "watched", "-w", "--no-objects", "-oyaml")
		Eventually(watch).Should(gbytes.Say("^---\napiVersion"))
		Expect(r.delete()).To(Succeed())
		Eventually(watch).Should(gexec.Exit(1))
		Expect(watch.Err).To(gbytes.Say(`there is no ring "watched"`))
	})
})
