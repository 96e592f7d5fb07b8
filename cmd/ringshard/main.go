// Command ringshard inspects rings, and runs an unmodified controller as a shard. Under the name
// kubectl-ringshard it is a kubectl plugin.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.

	"github.com/ringshard/ringshard/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
