//go:build !linux

package child

// Keep is the main function of a keeper, which only Linux has.
func Keep([]string) int { return StatusCannotRun }
