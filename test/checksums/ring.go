package checksums

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// PrintRing returns what the controller writes with --print-ring.
func (f *Fleet) PrintRing(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, testenv.Binary("checksum-controller"),
		append([]string{"--kubeconfig=" + f.Kubeconfig, "--ring=" + f.ring(), "--print-ring"}, f.Args...)...)
	cmd.Env = append(os.Environ(), f.podNamespace())
	return output(cmd)
}

// Apply gives a printed ring to kubectl. For Whole it first takes the comment sign off that line, as a user does.
func (f *Fleet) Apply(ctx context.Context, printed string, cache v1alpha1.Cache) error {
	if cache == v1alpha1.CacheWhole {
		printed = strings.Replace(printed, "# cache: Whole", "cache: Whole", 1)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(testenv.Assets(), "kubectl"),
		"--kubeconfig="+f.Cluster.Kubeconfig, "--cache-dir="+f.Cluster.Dir, "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(printed)
	if _, err := output(cmd); err != nil {
		return err
	}
	return f.Cluster.AggregateRoles(ctx)
}

// SetCache changes the live ring.
func (f *Fleet) SetCache(ctx context.Context, cache v1alpha1.Cache) error {
	return f.Cluster.Client.Patch(ctx, &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: f.ring()}},
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"cache":%q}}`, cache)))
}

func output(cmd *exec.Cmd) (string, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return string(text), nil
}
