package sharderapp

import (
	"context"
	"encoding/json"
	"fmt"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// oldestKubernetes is also in the chart, and in KUBERNETES_VERSIONS of hack/versions.mk.
var oldestKubernetes = utilversion.MajorMinor(1, 31)

// refuseOldServer returns an error only if the API server says that it is too old.
func refuseOldServer(ctx context.Context, server rest.Interface) error {
	var info version.Info
	body, _ := server.Get().AbsPath("/version").DoRaw(ctx)
	_ = json.Unmarshal(body, &info)
	if actual, err := utilversion.ParseGeneric(info.GitVersion); err == nil && actual.LessThan(oldestKubernetes) {
		return fmt.Errorf("the cluster runs Kubernetes %s, and Ringshard needs %s or later: upgrade the cluster", actual, oldestKubernetes)
	}
	return nil
}
