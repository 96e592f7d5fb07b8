// Package testenv runs a real control plane, and Ringshard's binaries as real processes, for the
// tests, the demo and the benchmarks.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// Root returns the top directory of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Assets returns the directory that holds kube-apiserver, etcd and kubectl.
func Assets() string {
	return cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(Root(), "bin", "k8s"))
}

// Scheme returns a new scheme with the built-in types, CustomResourceDefinitions and Ringshard's.
func Scheme() *kruntime.Scheme {
	scheme := kruntime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(apiextensionsv1.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// Cluster is a kube-apiserver and an etcd with Ringshard's CRDs. No controller-manager runs, so
// nothing collects garbage, empties namespaces or aggregates ClusterRoles.
type Cluster struct {
	Env *envtest.Environment
	// Config, Client and the file Kubeconfig are an administrator's. Client reads live.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// Dir is a scratch directory that Stop removes.
	Dir string

	environment []string
	restarting  bool
}

// Start starts a cluster. Each configure function may change the environment first.
func Start(configure ...func(*envtest.Environment)) (_ *Cluster, err error) {
	c := &Cluster{Env: &envtest.Environment{
		Scheme:                   Scheme(),
		BinaryAssetsDirectory:    Assets(),
		CRDDirectoryPaths:        []string{filepath.Join(Root(), "config", "crd", "bases")},
		ErrorIfCRDPathMissing:    true,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
	}}
	// Without this, an open watch holds up the API server's exit for a minute.
	c.Env.ControlPlane.GetAPIServer().Configure().Set("shutdown-watch-termination-grace-period", "1s")
	// The API server would look for its address on the default route, and exit if there is none. It takes
	// a loopback address only if it keeps no endpoints of the Service "kubernetes", which nothing here uses.
	c.Env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	for _, f := range configure {
		f(c.Env)
	}
	if c.Dir, err = os.MkdirTemp("", "ringshard-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()
	if c.Config, err = c.Env.Start(); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the control plane is missing, so run `make setup-envtest`: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("starting the control plane (KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT=true shows its log): %w", err)
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: c.Env.Scheme}); err != nil {
		return nil, err
	}
	c.Kubeconfig = filepath.Join(c.Dir, "admin.kubeconfig")
	return c, os.WriteFile(c.Kubeconfig, c.Env.KubeConfig, 0o600)
}

// Kubectl runs kubectl as the administrator, with the given standard input.
func (c *Cluster) Kubectl(ctx context.Context, input string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(Assets(), "kubectl"), append([]string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.Dir}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// Stop ends the control plane and removes its files.
func (c *Cluster) Stop() error {
	return errors.Join(c.Env.Stop(), os.RemoveAll(c.Dir))
}
