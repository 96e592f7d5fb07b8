package child

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

const ordersFD, resultFD = 3, 4

// Keep is the main function of a keeper. args are the program's path and then its arguments.
func Keep(args []string) int {
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(resultFD)
	status, err := keep(args, os.NewFile(ordersFD, "orders"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		if status = StatusCannotRun; errors.Is(err, os.ErrNotExist) {
			status = StatusNotFound
		}
	}
	_, _ = os.NewFile(resultFD, "result").Write([]byte{byte(status)}) // The supervisor may be dead.
	return status
}

func keep(args []string, pipe *os.File) (status int, err error) {
	if len(args) < 2 {
		return 0, errors.New("only ringshard run starts a keeper")
	}
	// Caught, not ignored: the program would inherit that.
	signal.Notify(make(chan os.Signal, 1), append([]os.Signal{syscall.SIGTERM, syscall.SIGINT}, Forwarded...)...)
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	if err := Adopt(); err != nil {
		return 0, err
	}

	// Pdeathsig fires when the thread that forked ends, so that thread is held until the keeper exits.
	runtime.LockOSThread()
	pid, err := syscall.ForkExec(args[0], args[1:], &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return 0, fmt.Errorf("cannot run %q: %w", args[0], err)
	}

	orders := make(chan syscall.Signal)
	go func() {
		for order := make([]byte, 1); ; orders <- syscall.Signal(order[0]) {
			if _, err := pipe.Read(order); err != nil {
				orders <- syscall.SIGKILL
				return
			}
		}
	}()
	k := keeper{pid: pid}
	for k.reap() {
		if k.killing {
			k.kill()
		}
		select {
		case <-deaths:
		case order := <-orders:
			k.obey(order)
		}
	}
	return k.status, nil
}

// keeper reaps and signals on one goroutine. A child's id cannot be reused until it has been reaped,
// nor a group's while it has a member, so no signal reaches a stranger.
type keeper struct {
	// pid is the program's, and its process group's.
	pid, status          int
	ended, groupEnded    bool
	terminating, killing bool
}

// reap collects what has ended, and reports whether any descendant is left.
func (k *keeper) reap() bool {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid == 0:
			k.groupEnded = k.groupEnded || k.ended && errors.Is(syscall.Kill(-k.pid, 0), syscall.ESRCH)
			// A wrapper script dies of SIGTERM at once, while what it started may still be draining.
			k.killing = k.killing || k.groupEnded || k.ended && !k.terminating
			return true
		case pid == k.pid && !k.ended:
			if k.ended, k.status = true, status.ExitStatus(); status.Signaled() {
				k.status = signalled(status.Signal())
			}
		}
	}
}

func (k *keeper) obey(order syscall.Signal) {
	switch {
	case order == syscall.SIGKILL:
		k.killing = true
	case order == syscall.SIGTERM:
		k.terminating = true
		k.signalGroup(syscall.SIGTERM)
		k.signalGroup(syscall.SIGCONT)
	case !k.ended:
		_ = syscall.Kill(k.pid, order)
	}
}

// kill runs again at each death, which hands the keeper the next generation.
func (k *keeper) kill() {
	k.signalGroup(syscall.SIGKILL)
	for _, p := range children() {
		_ = syscall.Kill(p.PID, syscall.SIGKILL)
	}
}

func (k *keeper) signalGroup(signal syscall.Signal) {
	if !k.groupEnded {
		_ = syscall.Kill(-k.pid, signal)
	}
}
