package webhook

import (
	"net/http"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

const (
	// connectionLife is well within the five seconds for which a sharder's pod serves on when it has left its Service.
	connectionLife  = 2 * time.Second
	mostConnections = 4096
)

// shortLived ends each connection with an answer, once it is old enough. The API server would otherwise keep
// it to a pod that is stopping, and a request that is on its way when the server closes it is not sent again.
func shortLived(handler http.Handler, clock clock.PassiveClock) http.Handler {
	began := lru.New(mostConnections)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if at, known := began.Get(r.RemoteAddr); !known {
			began.Add(r.RemoteAddr, clock.Now())
		} else if clock.Since(at.(time.Time)) >= connectionLife {
			began.Remove(r.RemoteAddr)
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}
