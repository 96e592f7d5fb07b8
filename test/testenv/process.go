package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// Binary returns the path of one of the binaries that `make build` makes.
func Binary(name string) string {
	return filepath.Join(Root(), "bin", name)
}

// Process is a running program whose output goes to a file.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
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
	defer func() { _ = log.Close() }()

	p := &Process{cmd: exec.Command(path, args...), logPath: log.Name(), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = append(os.Environ(), c.environment...)
	p.cmd.SysProcAttr = childAttributes()
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", path, err)
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // ExitCode has the outcome.
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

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
