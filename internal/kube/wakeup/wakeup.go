// Package wakeup wakes a goroutine without waiting for it.
package wakeup

// Send wakes whoever waits on ch, which must have a buffer of one. Wake-ups that come together count as one.
func Send(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
