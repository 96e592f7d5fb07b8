//go:build !linux

package supervisor

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// ErrUnsupported is why Run cannot work on this system, or nil.
var ErrUnsupported = errors.New("run works only on Linux, where it can make sure that the child dies with it: use it as a container's entry point")

// Run returns ErrUnsupported.
func Run(context.Context, *rest.Config, Options, manager.Options) (int, error) {
	return 0, ErrUnsupported
}
