//go:build tutorial

// Package tutorial_test runs the commands of docs/tutorial.md outside the checkout. They get Ringshard as
// users do, but from this repository's last commit. Run it with `make test-tutorial`.
package tutorial_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

func TestTutorial(t *testing.T) {
	g := NewWithT(t)
	logf.SetLogger(logr.Discard())
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "tutorial.md"))
	g.Expect(err).NotTo(HaveOccurred())
	script := bytes.NewBufferString("trap 'jobs -pr | xargs kill 2>/dev/null || true' EXIT\n")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}

	cluster, err := testenv.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	sharder, err := cluster.RunSharder(t.Context(), cluster.Kubeconfig)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(sharder.Kill)

	var output bytes.Buffer
	programs := t.TempDir()
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", script.String())
	shell.Dir, shell.Stdout, shell.Stderr = t.TempDir(), io.MultiWriter(&output, t.Output()), t.Output()
	shell.Env = append(os.Environ(),
		"KUBECONFIG="+cluster.Kubeconfig, "GOBIN="+programs, "PATH="+testenv.Assets()+":"+os.Getenv("PATH")+":"+programs,
		"GONOPROXY=github.com/ringshard", "GONOSUMDB=github.com/ringshard", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+testenv.Root()+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/ringshard/ringshard")
	g.Expect(shell.Run()).To(Succeed())

	main, err := os.ReadFile(filepath.Join(shell.Dir, "cmd", "main.go"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(main)).To(MatchRegexp(`(?s)shard\.NewManager\(.*// LeaderElectionReleaseOnCancel.*shard\.Options`), "the edit must keep the comments in the options")

	said := gbytes.BufferWithBytes(output.Bytes())
	for _, expected := range []string{
		`Cache: +Whole`, `Sharder: +Up. It is embedded`, `Objects: +30 guestbooks`, `(?m)(^[abc] +Active .* 34[12] .* v\d.*\n){3}`, `Held up: +no`,
		`(shard-[abc].log:[1-9]\d*\n){3}`,
		`book-1 .* partition.ringshard.dev/guestbook=\d+`, `shard c of ring guestbook drained`,
		`Cache: +Share`, `(?m)(^[ab] +Active .* 512 .*\n){2}c +Standby,Drained`,
		`book-1 .* partition.ringshard.dev/guestbook=\d+`, `book-1 .* <none>`,
	} {
		g.Expect(said).To(gbytes.Say(expected))
	}
}
