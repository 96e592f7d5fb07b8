package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports lie below those that the kernel picks from. It could give one of its own to another socket,
// or to the next caller, before the program that was meant to have it is listening.
const firstPort, portCount = 10_000, 22_000

var (
	// portOffset keeps test processes that run side by side apart.
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreeAddress returns a loopback address that nothing listens on, and that it has not returned before.
func FreeAddress() (string, error) {
	var err error
	for range 100 {
		var listener net.Listener
		address := fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("finding a free port: %w", err)
}
