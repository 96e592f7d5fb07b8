package child

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// Child is a program with all its descendants.
type Child struct {
	// orders takes one byte for each signal. Closing it kills.
	orders *os.File
	gone   chan int
}

// Start runs the program at path with the supervisor's standard streams. Adopt must have been called.
func Start(path string, args, env []string) (*Child, error) {
	keeperOrders, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = keeperOrders.Close() }()
	result, keeperResult, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer func() { _ = keeperResult.Close() }()

	keeper := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{KeeperName, path}, args...), Env: env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{keeperOrders, keeperResult},
		// What is sent to the supervisor's process group, by a terminal or by kill, must miss the keeper.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := keeper.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the child's keeper: %w", err), orders.Close(), result.Close())
	}
	c := &Child{orders: orders, gone: make(chan int, 1)}
	go func() {
		// The status comes by pipe, so no reaper can steal it, and it proves that the keeper saw all end.
		status, _ := io.ReadAll(result)
		_, _, _ = keeper.Wait(), result.Close(), orders.Close()
		if len(status) == 1 {
			c.gone <- int(status[0])
			return
		}
		killOrphans()
		c.gone <- signalled(syscall.SIGKILL)
	}()
	return c, nil
}

// Signal sends a signal to the program alone.
func (c *Child) Signal(signal syscall.Signal) {
	_, _ = c.orders.Write([]byte{byte(signal)}) // It fails only once the child is gone or doomed.
}

// Terminate sends SIGTERM to the program's process group. When that is empty, the rest is killed.
func (c *Child) Terminate() { c.Signal(syscall.SIGTERM) }

// Kill sends SIGKILL to the program and all its descendants.
func (c *Child) Kill() { _ = c.orders.Close() }

// Gone delivers the program's exit status, as a shell reports it, once no descendant is left.
func (c *Child) Gone() <-chan int { return c.gone }

func signalled(signal syscall.Signal) int { return 128 + int(signal) }
