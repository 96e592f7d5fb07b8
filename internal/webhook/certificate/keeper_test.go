package certificate

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"testing"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestUnansweredSyncKeepsTheCertificate(t *testing.T) {
	cluster, err := testenv.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Stop() })
	proxy, err := testenv.NewProxy(cluster.Config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	secrets := corev1client.NewForConfigOrDie(proxy.Config).Secrets("default")
	keeper, err := NewKeeper(t.Context(), secrets, host, 0)
	if err != nil {
		t.Fatal(err)
	}
	bundle := keeper.Bundle()

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		giveUp()
		<-r.Context().Done()
	})
	if _, err := NewKeeper(ctx, secrets, host, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("a new keeper, which has no certificate, gave the error %v", err)
	}
	if err := keeper.sync(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("sync gave the error %v", err)
	}
	if !bytes.Equal(keeper.Bundle(), bundle) {
		t.Error("the bundle changed")
	}
}
