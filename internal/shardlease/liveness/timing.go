package liveness

import "time"

// Alarm is the earliest time that a decision waits for. It is zero if there is none.
type Alarm struct{ time.Time }

// Set asks for a decision at t, unless t is zero.
func (a *Alarm) Set(t time.Time) {
	if !t.IsZero() && (a.IsZero() || t.Before(a.Time)) {
		a.Time = t
	}
}

// Reached reports whether t has come, and otherwise asks for a decision then.
func (a *Alarm) Reached(now, t time.Time) bool {
	if now.Before(t) {
		a.Set(t)
		return false
	}
	return true
}

// Backoff spaces out the failures of one kind of request, so that they hold up no other.
type Backoff struct {
	// Until is when the next request may be sent.
	Until time.Time
	delay time.Duration
}

// Fail takes note of a failure.
func (b *Backoff) Fail(now time.Time) {
	b.delay = min(max(2*b.delay, 10*time.Millisecond), time.Second)
	b.Until = now.Add(b.delay)
}
