// Package caller names the line of the program that has led to something, for people.
package caller

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

var libraries = []string{
	"github.com/ringshard/ringshard/internal/", "github.com/ringshard/ringshard/pkg/shard.", "github.com/ringshard/ringshard/pkg/dispatch.",
	"sigs.k8s.io/controller-runtime", "k8s.io/client-go/", "k8s.io/apimachinery/", "golang.org/x/",
}

// InLibrary reports whether a function is of Go itself, or of a library that every program has.
func InLibrary(function string) bool {
	root, _, nested := strings.Cut(function, "/")
	if !nested {
		root, _, _ = strings.Cut(function, ".")
	}
	return slices.Contains(goRoots, root) || slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}

// goRoots are the standard packages that a goroutine waits or writes in. A module's name need have no dot either.
var goRoots = []string{"runtime", "sync", "time", "net", "os", "io", "bufio", "context", "crypto", "internal", "syscall", "reflect"}

// Place returns a line as "(dir/file.go:12)".
func Place(file string, line int) string {
	return fmt.Sprintf("(%s:%d)", path.Join(path.Base(path.Dir(file)), path.Base(file)), line)
}

// Here returns the Place of the innermost call that is not in a library.
func Here() string {
	var stack [64]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !InLibrary(frame.Function) {
			return Place(frame.File, frame.Line)
		}
	}
	return "(in a library's own goroutine)"
}
