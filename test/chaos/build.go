package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ringshard/ringshard/test/testenv"
)

// patch changes one place in a source file, for one build.
type patch struct{ file, old, new string }

var smallSteps = patch{"internal/shard/shardcache/step.go", "stepObjects = 8000", "stepObjects = 20"}

func (p patch) apply() (string, error) {
	source, err := os.ReadFile(filepath.Join(testenv.Root(), p.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), p.old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once: bring the patch in test/chaos up to date", p.file, p.old, n)
	}
	return strings.Replace(string(source), p.old, p.new, 1), nil
}

func (w *world) shardBinary() string { return filepath.Join(w.dir, "shard") }

func (w *world) buildShard(ctx context.Context) error {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	patches := w.patches
	if w.steps {
		patches = append([]patch{smallSteps}, patches...)
	}
	for i, p := range patches {
		source, err := p.apply()
		if err != nil {
			return err
		}
		path := filepath.Join(w.dir, fmt.Sprintf("patched-%d.go", i))
		overlay.Replace[filepath.Join(testenv.Root(), p.file)] = path
		if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
			return err
		}
	}
	overlayPath := filepath.Join(w.dir, "overlay.json")
	data, _ := json.Marshal(overlay) // Strings cannot fail.
	if err := os.WriteFile(overlayPath, data, 0o600); err != nil {
		return err
	}

	args, cgo := []string{"build", "-overlay", overlayPath, "-o", w.shardBinary()}, "CGO_ENABLED=0"
	if w.race {
		args, cgo = append(args, "-race"), "CGO_ENABLED=1"
		// Otherwise a race shows only in the exit code, which SIGKILL hides.
		if err := os.Setenv("GORACE", "halt_on_error=1"); err != nil {
			return err
		}
	}
	build := exec.CommandContext(ctx, "go", append(args, "./test/chaos/shard")...)
	build.Dir, build.Env = testenv.Root(), append(os.Environ(), cgo)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the shard: %w\n%s", err, output)
	}
	return nil
}
