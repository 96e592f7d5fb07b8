package labeller

import (
	"errors"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Clients are a Labeller's connections to the API server.
type Clients struct {
	objects, watches, streams metadata.Interface
}

// NewClients returns clients that read and patch through objects, and make their own connections for the rest.
func NewClients(config *rest.Config, objects metadata.Interface) (Clients, error) {
	watches, watchesErr := newWatchClient(config)
	// Over HTTP/2, up to 4 MiB of each stream would wait in this process's memory.
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	streams, streamsErr := metadata.NewForConfig(config)
	return Clients{objects: objects, watches: watches, streams: streams}, errors.Join(watchesErr, streamsErr)
}
