package checker

import (
	"syscall"
	"time"
	"unsafe"
)

// Now reads CLOCK_MONOTONIC, which all processes of a machine share and nobody can set. Package time
// shows it only as the difference between two readings of one process.
func Now() time.Duration {
	const clockMonotonic = 1
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}
