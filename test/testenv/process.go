package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Binary returns the path of one of the binaries that `make build` makes.
func Binary(name string) string {
	return filepath.Join(Root(), "bin", name)
}

// RestartRequest is in the error of a shard that exits in order to be started again, as at a change of mode.
const RestartRequest = "to be started again"

// Process is a running program whose output goes to a file.
type Process struct {
	path, logPath string
	done          chan struct{}

	// mu guards the rest.
	mu       sync.Mutex
	cmd      *exec.Cmd
	restarts int
	// stays is false once the process is not to be started again.
	stays bool
}

// Restarting returns the same cluster, which starts a program again if it exits with RestartRequest, as a
// kubelet would. The Process then stands for the latest run.
func (c *Cluster) Restarting() *Cluster {
	with := *c
	with.restarting = true
	return &with
}

// WithEnv returns the same cluster, whose programs also get these variables, each as NAME=value.
func (c *Cluster) WithEnv(variables ...string) *Cluster {
	with := *c
	with.environment = slices.Concat(c.environment, variables)
	return &with
}

// Run starts a program. Its output goes to a new file in the cluster's scratch directory.
func (c *Cluster) Run(path string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(c.Dir, filepath.Base(path)+"-*.log")
	if err != nil {
		return nil, err
	}
	p := &Process{path: path, logPath: log.Name(), done: make(chan struct{}), stays: c.restarting}
	start := func() error {
		cmd := exec.Command(path, args...)
		cmd.Stdout, cmd.Stderr, cmd.Env, cmd.SysProcAttr = log, log, append(os.Environ(), c.environment...), childAttributes()
		if err := cmd.Start(); err != nil {
			return fmt.Errorf("starting %s: %w", path, err)
		}
		p.cmd = cmd
		return nil
	}
	if err := start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	go func() {
		defer close(p.done)
		defer func() { _ = log.Close() }()
		for earlier, again := 0, true; again; {
			failed := p.cmd.Wait() != nil // ExitCode has the outcome.
			output := p.Output()
			p.mu.Lock()
			if again = p.stays && failed && strings.Contains(output[min(earlier, len(output)):], RestartRequest) && start() == nil; again {
				p.restarts++
			}
			p.mu.Unlock()
			earlier = len(output)
		}
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.Process.Pid
}

// Restarts returns how often the program has been started again.
func (p *Process) Restarts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.restarts
}

// Signal sends a signal, unless the process has ended. After SIGTERM or SIGKILL it is not started again.
func (p *Process) Signal(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stays = p.stays && signal != syscall.SIGTERM && signal != syscall.SIGKILL
	_ = p.cmd.Process.Signal(signal)
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the process to end. It returns -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.Signal(syscall.SIGTERM)
	return p.ExitCode()
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
