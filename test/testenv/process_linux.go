package testenv

import "syscall"

// childAttributes keeps the terminal's Ctrl-C from a child, so that its parent can stop things in
// order, and ends the child if the parent dies first.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
