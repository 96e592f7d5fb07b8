// Package child runs a program so that neither it nor anything that it starts outlives its supervisor.
//
// Between the two stands a keeper: this binary again, as a subreaper. Every descendant stays below the
// keeper, whatever process group or session it moves to. The supervisor holds the only write end of a
// pipe to the keeper, which kills them all when that closes, as it does when the supervisor dies.
// Pdeathsig alone would reach only the program itself.
package child

// KeeperName is the first argument of a keeper. A binary that uses this package must call Keep when
// it is started under this name.
const KeeperName = "ringshard-keeper"

// The exit statuses by which a shell says that it could not run a program.
const (
	StatusCannotRun = 126
	StatusNotFound  = 127
)
