package labeller

import (
	"errors"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Clients are a Labeller's connections to the API server.
type Clients struct {
	objects, watches metadata.Interface
	lists            listClient
}

// NewClients returns clients that get and patch through objects, and make their own connections for the rest.
func NewClients(config *rest.Config, objects metadata.Interface) (Clients, error) {
	watches, watchesErr := newWatchClient(config)
	lists, listsErr := newListClient(config)
	return Clients{objects: objects, watches: watches, lists: lists}, errors.Join(watchesErr, listsErr)
}
