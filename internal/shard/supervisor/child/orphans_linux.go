package child

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Forwarded are the signals that mean nothing to a supervisor, and may mean something to its child.
var Forwarded = []os.Signal{syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}

// Adopt makes this process the parent of its orphaned descendants.
func Adopt() error {
	// In the /proc of another PID namespace, the ids are those of other processes.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return errors.New("cannot find this process in /proc: mount the /proc of its own PID namespace")
	}
	return os.NewSyscallError("becoming a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// ReapOrphans collects, until ctx ends, the zombies that nobody waits for. As process 1 of a container,
// the supervisor inherits those of every `kubectl exec`. A plain wait for any child would also steal
// the status of client-go's credential plugins, so it takes only a zombie that has lain for a second.
func ReapOrphans(ctx context.Context) {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	defer signal.Stop(deaths)
	for {
		zombies := slices.DeleteFunc(children(), func(p procfs.ProcStat) bool { return p.State != "Z" })
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		for _, p := range zombies {
			_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil)
		}
		select {
		case <-deaths:
		case <-ctx.Done():
			return
		}
	}
}

// killOrphans ends what a dead keeper has left to the supervisor. None of that can be in the
// supervisor's process group, since the keeper had a session of its own.
func killOrphans() {
	for {
		orphans := slices.DeleteFunc(children(), func(p procfs.ProcStat) bool { return p.PGRP == syscall.Getpgrp() })
		if len(orphans) == 0 {
			return
		}
		for _, p := range orphans {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
		for _, p := range orphans {
			_, _ = syscall.Wait4(p.PID, nil, 0, nil)
		}
	}
}

// children does not use /proc/self/task/*/children, which a kernel need not have.
func children() (found []procfs.ProcStat) {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
			found = append(found, stat)
		}
	}
	return found
}
