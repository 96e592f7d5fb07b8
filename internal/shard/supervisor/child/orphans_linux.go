package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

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
		zombies := slices.DeleteFunc(children(), func(p process) bool { return !p.zombie })
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		for _, p := range zombies {
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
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
		orphans := slices.DeleteFunc(children(), func(p process) bool { return p.group == syscall.Getpgrp() })
		if len(orphans) == 0 {
			return
		}
		for _, p := range orphans {
			p.kill()
		}
		for _, p := range orphans {
			_, _ = syscall.Wait4(p.pid, nil, 0, nil)
		}
	}
}

type process struct {
	pid, parent, group int
	zombie             bool
}

func (p process) kill() { _ = syscall.Kill(p.pid, syscall.SIGKILL) }

// children does not use /proc/self/task/*/children, which a kernel need not have.
func children() (found []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if p, ok := parseStat(string(stat)); ok && p.parent == os.Getpid() {
			found = append(found, p)
		}
	}
	return found
}

// parseStat reads "pid (name) state parent group ...". A process can put anything into its name.
func parseStat(stat string) (p process, ok bool) {
	pid, _, _ := strings.Cut(stat, " ")
	var state string
	_, err := fmt.Sscan(pid+" "+stat[strings.LastIndexByte(stat, ')')+1:], &p.pid, &state, &p.parent, &p.group)
	p.zombie = state == "Z"
	return p, err == nil && p.pid > 0
}
