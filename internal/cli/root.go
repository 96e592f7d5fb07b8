// Package cli is the ringshard command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/kube/buildinfo"
	"github.com/ringshard/ringshard/internal/shard/supervisor/child"
)

// app is what all commands share.
type app struct {
	genericiooptions.IOStreams
	kube *genericclioptions.ConfigFlags
}

// exitError ends the process with a status other than 1. Its cause may be nil.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }

// Main runs the command line args, whose first element is the program, and returns the exit status.
func Main(args []string, streams genericiooptions.IOStreams) int {
	if args[0] == child.KeeperName {
		return child.Keep(args[1:])
	}
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(true)}
	root := a.rootCommand()
	program, args := strings.TrimSuffix(strings.ToLower(filepath.Base(args[0])), ".exe"), args[1:]
	switch program {
	case "kubectl_complete-ringshard":
		// kubectl runs a program of this name to complete the plugin's arguments.
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
		fallthrough
	case "kubectl-ringshard":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ringshard"}
		root.CompletionOptions.DisableDefaultCmd = true
	}
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, "{ringshard}", root.DisplayName())
	}
	root.SetArgs(args)

	err, status := root.Execute(), 1
	if exit, ok := errors.AsType[*exitError](err); ok {
		err, status = exit.cause, exit.status
	} else if err == nil {
		status = 0
	}
	if err != nil {
		a.notef("error: %s", oneLine(err))
	}
	return status
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "ringshard",
		Short:         "Inspect rings, and run a controller as a shard",
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	a.kube.AddFlags(root.PersistentFlags())
	a.completeKubeFlags(root)
	root.AddCommand(a.statusCommand(), a.topCommand(), a.whereCommand(), a.drainCommand(), a.uncordonCommand(), a.unlabelCommand(), a.runCommand(), copySelfCommand(), versionCommand())
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this command",
		Args:  argsAre(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), cmd.Root().DisplayName(), "version", buildinfo.Version())
			return err
		},
	}
}

// connected wraps the body of a command that asks the cluster and ends at Ctrl-C.
func (a *app) connected(body func(ctx context.Context, c *cluster, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		// Some of client-go takes no context, so a second Ctrl-C must end the process.
		context.AfterFunc(ctx, stop)
		c, err := a.connect()
		if err == nil {
			err = body(ctx, c, args)
		}
		if err != nil && ctx.Err() != nil {
			return &exitError{status: 128 + int(syscall.SIGINT), cause: errors.New("interrupted")}
		}
		return err
	}
}

// silenceLibraries drops what client-go logs. It repeats the errors that it returns, unescaped.
func silenceLibraries() {
	klog.SetLogger(logr.Discard())
	logf.SetLogger(logr.Discard())
}

// argsAre accepts from least to most arguments, and otherwise shows the command's usage.
func argsAre(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s; the usage is: %s", terminal.Count(len(args), "argument"), cmd.UseLine())
		}
		return nil
	}
}

// notef prints a line that is no part of the result.
func (a *app) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(a.ErrOut, terminal.Escape(fmt.Sprintf(format, args...)))
}

func oneLine(err error) string {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if target, err := url.Parse(failed.URL); err == nil {
			return fmt.Sprintf("cannot reach the cluster at %s://%s: %v", target.Scheme, target.Host, failed.Err)
		}
	}
	// cobra indents its suggestions, and errors.Join puts each error on a line.
	return strings.NewReplacer("?\n\t", "? ", "\n\t", ", ", "\n\n", "; ", "\n", "; ").Replace(strings.TrimSpace(err.Error()))
}
