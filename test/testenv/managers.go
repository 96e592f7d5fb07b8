package testenv

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Manager is one of the binaries that run a controller-runtime manager.
type Manager struct {
	*Process
	metricsAddress, probeAddress string
}

// RunManager starts a binary with its metrics and probes on free loopback ports.
func (c *Cluster) RunManager(path, kubeconfig string, args ...string) (m *Manager, err error) {
	m = &Manager{}
	if m.metricsAddress, err = FreeAddress(); err != nil {
		return nil, err
	}
	if m.probeAddress, err = FreeAddress(); err != nil {
		return nil, err
	}
	m.Process, err = c.Run(path, append([]string{
		"--kubeconfig=" + kubeconfig,
		"--metrics-bind-address=" + m.metricsAddress, "--metrics-secure=false",
		"--health-probe-bind-address=" + m.probeAddress,
	}, args...)...)
	return m, err
}

// RunSharder starts a sharder and waits until it is ready.
func (c *Cluster) RunSharder(ctx context.Context, kubeconfig string, args ...string) (*Manager, error) {
	return c.RunSharderFrom(ctx, Binary("sharder"), kubeconfig, args...)
}

// RunSharderFrom is RunSharder for a binary that was built elsewhere.
func (c *Cluster) RunSharderFrom(ctx context.Context, path, kubeconfig string, args ...string) (*Manager, error) {
	webhook, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	m, err := c.RunManager(path, kubeconfig, append([]string{
		"--namespace=ringshard-system", "--webhook-bind-address=" + webhook, "--webhook-url=https://" + webhook,
	}, args...)...)
	if err != nil {
		return nil, err
	}
	if err := m.WaitReady(ctx); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// Probe asks the probe server for a path, such as /readyz. An error has the server's explanation.
func (m *Manager) Probe(ctx context.Context, path string) error {
	_, err := get(ctx, http.DefaultClient, "http://"+m.probeAddress+path)
	return err
}

// WaitReady waits for the readiness probe to pass.
func (m *Manager) WaitReady(ctx context.Context) error {
	return Await(ctx, time.Minute, func(ctx context.Context) error {
		if err := m.Probe(ctx, "/readyz"); err != nil {
			return fmt.Errorf("%s is not ready: %w\n%s", m.path, err, m.Output())
		}
		return nil
	})
}

// Fetch asks the metrics server for a path.
func (m *Manager) Fetch(ctx context.Context, path string) ([]byte, error) {
	return get(ctx, http.DefaultClient, "http://"+m.metricsAddress+path)
}

// Metrics scrapes the manager.
func (m *Manager) Metrics(ctx context.Context) (Metrics, error) {
	return scrape(ctx, http.DefaultClient, "http://"+m.metricsAddress)
}

// Await calls check until it returns nil. When time is up, it returns check's last complaint.
func Await(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	var complaint error
	err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		return err == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return fmt.Errorf("after %s: %w", timeout, complaint)
	}
}

func get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return body, err
}
