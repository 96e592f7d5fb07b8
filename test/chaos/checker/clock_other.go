//go:build !linux

package checker

import "time"

// Now reads the wall clock, which must not be set during a run.
func Now() time.Duration { return time.Duration(time.Now().UnixNano()) }
