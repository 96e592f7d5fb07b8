package labeller

import (
	"bufio"
	"context"
	"net"
	"time"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	// watchPace is the most that pacing delays an event.
	watchPace   = 50 * time.Millisecond
	watchBuffer = 256 << 10
)

// newWatchClient returns a client whose connection is read in bursts. The labeller sees every event
// of a ring and has nothing to do for nearly all, so its CPU would go into waking up for each.
func newWatchClient(config *rest.Config) (metadata.Interface, error) {
	config = rest.CopyConfig(config)
	dialer := net.Dialer{Timeout: 30 * time.Second}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return pacedConn{Conn: conn, bursts: bufio.NewReaderSize(&pacedReader{conn: conn}, watchBuffer)}, nil
	}
	return metadata.NewForConfig(config)
}

type pacedConn struct {
	net.Conn
	bursts *bufio.Reader
}

func (c pacedConn) Read(p []byte) (int, error) { return c.bursts.Read(p) }

// pacedReader lets data gather between reads, unless the last one showed that there is plenty.
type pacedReader struct {
	conn net.Conn
	next time.Time
}

func (r *pacedReader) Read(p []byte) (int, error) {
	time.Sleep(time.Until(r.next))
	n, err := r.conn.Read(p)
	if n < watchBuffer/8 {
		r.next = time.Now().Add(watchPace)
	}
	return n, err
}
