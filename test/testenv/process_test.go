package testenv

import (
	"path/filepath"
	"testing"
)

func TestStartsAgainOnlyWhatAsksForIt(t *testing.T) {
	const script = `[ -e "$0" ] && exit 3; touch "$0"; echo "$1"; exit 1`
	cluster := &Cluster{Dir: t.TempDir()}
	for name, c := range map[string]struct {
		cluster        *Cluster
		says           string
		code, restarts int
	}{
		"asks":       {cluster.Restarting(), RestartRequest, 3, 1},
		"crashes":    {cluster.Restarting(), "panic", 1, 0},
		"no kubelet": {cluster, RestartRequest, 1, 0},
	} {
		p, err := c.cluster.Run("sh", "-c", script, filepath.Join(cluster.Dir, name), c.says)
		if err != nil {
			t.Fatal(err)
		}
		if code := p.ExitCode(); code != c.code || p.Restarts() != c.restarts {
			t.Errorf("%s: ended with %d after %d restarts", name, code, p.Restarts())
		}
	}
}
