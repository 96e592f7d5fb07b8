package cli_test

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/test/testenv"
)

func kubectl(args ...string) string {
	GinkgoHelper()
	return succeeded(startProgram(filepath.Join(testenv.Assets(), "kubectl"), args...))
}

// userWith returns the flag that makes a command act as a new user with these rights.
func userWith(name string, rules ...rbacv1.PolicyRule) string {
	GinkgoHelper()
	create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: append(rules, rbacv1.PolicyRule{
		APIGroups: []string{"ringshard.dev", "coordination.k8s.io"}, Resources: []string{"controllerrings", "ringassignments", "leases"}, Verbs: []string{"get", "list"},
	})})
	create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
	})
	Eventually(func() int { return start("status", "--no-objects", "--as="+name).Wait().ExitCode() }).Should(BeZero())
	return "--as=" + name
}

var _ = Describe("a command that cannot work", Ordered, func() {
	BeforeAll(func() { newRing("known") })

	DescribeTable("fails with one line that names the cause", func(want string, args ...string) {
		Expect(failure(args...)).To(ContainSubstring(want))
	},
		Entry(nil, `there is no ring "other"; the cluster has: known`, "status", "other"),
		Entry(nil, `there is no ring "other"`, "status", "other", "--watch"),
		Entry(nil, `there is no ring "other"`, "where", "ns/default", "--ring=other"),
		Entry(nil, "cannot be the name of a ring", "unlabel", "a,b"),
		Entry(nil, "cannot be the name of a ring", "unlabel", " "),
		Entry(nil, "use none, client or server", "unlabel", "gone", "--dry-run=maybe"),
		Entry(nil, "leave out --namespace", "unlabel", "gone", "-n", "default"),
		Entry(nil, "--resources is empty", "unlabel", "gone", "--resources="),
		Entry(nil, `doesn't have a resource type "nope"`, "where", "nope/x"),
		Entry(nil, "there is no Secret default/x", "where", "secret/x"),
		Entry(nil, "write TYPE/NAME", "where", "secret"),
		Entry(nil, "use json or yaml", "status", "-o", "wide"),
		Entry(nil, "the usage is: ringshard unlabel RING", "unlabel"),
		Entry(nil, "Did you mean this? status", "stats"),
		Entry(nil, `User "nobody" cannot list resource "controllerrings"`, "status", "--as=nobody"),
		Entry(nil, `User "nobody" cannot get resource "controllerrings"`, "unlabel", "known", "--as=nobody"),
	)

	It("says that the cluster is unreachable", func() {
		proxy, server := proxied()
		proxy.Close()
		for _, args := range [][]string{{"status"}, {"status", "-w"}, {"where", "cm/x"}, {"unlabel", "gone"}} {
			Expect(failure(append(args, server)...)).To(HavePrefix("error: cannot reach the cluster at " + proxy.Config.Host + ": "))
		}
	})

	It("needs no cluster for its version and its completion script", func() {
		Expect(output("--version", "--kubeconfig=/missing")).To(MatchRegexp(`^ringshard version \S+\n$`))
		Expect(output("version", "--kubeconfig=/missing")).To(Equal(output("--version")))
		Expect(output("completion", "bash", "--kubeconfig=/missing")).To(ContainSubstring("__start_ringshard"))
	})
})
