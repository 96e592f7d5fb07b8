package informers

import "time"

const (
	// lasting is how long a watch must stay open to count as working. client-go reports a broken
	// connection as a watch that ends at once.
	lasting = 500 * time.Millisecond
	// silence is too long for a watch that has had a bookmark, and so gets one every minute.
	silence = 150 * time.Second
)

// lag knows since when an informer's watch has not worked. It is told the time.
type lag struct {
	// since is zero if no watch is needed. It means nothing once the present one works.
	since time.Time
	why   string
	// opened is when the present watch was accepted, or zero, and heard when it last gave anything.
	opened, heard time.Time
	bookmarks     bool
}

func (l *lag) works(now time.Time) bool {
	return !l.opened.IsZero() && (!l.heard.IsZero() || now.Sub(l.opened) >= lasting)
}

// asked says that a watch is requested, in place of any that is open.
func (l *lag) asked(now time.Time) {
	if l.since.IsZero() || !l.opened.IsZero() {
		*l = lag{since: now, why: "its watch does not start"}
	}
}

func (l *lag) ended(now time.Time, err error) {
	next := lag{since: l.since, why: "it gets no watch that lasts"}
	if l.works(now) {
		next.since = now
	}
	if err != nil {
		next.why = err.Error()
	}
	*l = next
}

func (l *lag) age(now time.Time) (_ time.Duration, why string) {
	switch {
	case l.bookmarks && now.Sub(l.heard) > silence:
		return now.Sub(l.heard), "its watch has gone silent"
	case l.since.IsZero(), l.works(now):
		return 0, ""
	default:
		return now.Sub(l.since), l.why
	}
}
