package webhook

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestConnectionsAreReusedButNotForLong(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	server := httptest.NewServer(shortLived(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "answer")
	}), clock))
	defer server.Close()
	var closed []bool
	for range 6 {
		response, err := server.Client().Post(server.URL, "", nil)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(io.ReadAll(response.Body)).To(BeEquivalentTo("answer"))
		g.Expect(response.Body.Close()).To(Succeed())
		closed = append(closed, response.Close)
		clock.Step(connectionLife / 2)
	}
	g.Expect(closed).To(Equal([]bool{false, false, true, false, false, true}))
}
