package checksums

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/ringshard/ringshard/test/testenv"
)

// AsShare is the variable with which the controller prints a Share ring.
const AsShare = "RINGSHARD_PRINT_CACHE=Share"

// PrintRing returns what the controller writes with --print-ring.
func (f *Fleet) PrintRing(ctx context.Context, environment ...string) (string, error) {
	cmd := exec.CommandContext(ctx, testenv.Binary("checksum-controller"),
		append([]string{"--kubeconfig=" + f.Kubeconfig, "--ring=" + f.ring(), "--print-ring"}, f.Args...)...)
	var complaints strings.Builder
	cmd.Env, cmd.Stderr = append(append(os.Environ(), f.podNamespace()), environment...), &complaints
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return string(text), nil
}

// ApplyPrinted gives kubectl what the controller prints.
func (f *Fleet) ApplyPrinted(ctx context.Context, environment ...string) error {
	printed, err := f.PrintRing(ctx, environment...)
	if err != nil {
		return err
	}
	if err := f.Cluster.Kubectl(ctx, printed, "apply", "--filename=-"); err != nil {
		return err
	}
	return f.Cluster.AggregateRoles(ctx)
}
