package membership

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

func TestAPanicIsInTheTerminationMessage(t *testing.T) {
	const variable = "TERMINATION_LOG"
	if path := os.Getenv(variable); path != "" {
		if err := mark(path, "holder"); err != nil {
			t.Fatal(err)
		}
		panic("the cause")
	}
	path := filepath.Join(t.TempDir(), "termination-log")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	container := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	container.Env = append(os.Environ(), variable+"="+path)
	_ = container.Run() // It fails.
	if message, err := os.ReadFile(path); !strings.HasPrefix(string(message), protocol.Mark("holder")+"panic: the cause") {
		t.Errorf("got %q, %v", message, err)
	}
}
