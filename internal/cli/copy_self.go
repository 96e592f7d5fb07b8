package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func copySelfCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "copy-self DIRECTORY",
		Short:   "Copy this binary to DIRECTORY/ringshard, for an init container whose image has no shell",
		Example: `  {ringshard} copy-self /ringshard`,
		Args:    argsAre(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := copySelf(args[0]); err != nil {
				return fmt.Errorf("cannot copy the binary to directory %q: %w", args[0], err)
			}
			return nil
		},
	}
}

// copySelf replaces the file atomically, since an init container may run again while it is in use.
func copySelf(dir string) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	partial, err := os.CreateTemp(dir, ".ringshard-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	_, err = io.Copy(partial, self)
	// The container that runs it may have another user.
	if err := errors.Join(err, partial.Chmod(0o555), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), filepath.Join(dir, "ringshard"))
}
