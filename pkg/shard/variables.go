package shard

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ringshard/ringshard/internal/shard/plan"
	"github.com/ringshard/ringshard/internal/shard/pool"
	"github.com/ringshard/ringshard/internal/shard/printring"
)

var (
	// variables has RINGSHARD_SELECTOR since `ringshard run` gives it to a program, which may be built on this package.
	variables = slices.Concat([]string{
		"RINGSHARD_RING", "RINGSHARD_EMBEDDED", "RINGSHARD_SHARD_NAME", "RINGSHARD_SHARD_WEIGHT", "RINGSHARD_POD_NAME",
		"RINGSHARD_LEASE_DURATION", "RINGSHARD_DRAIN_TIMEOUT", plan.Variable, pool.Variable, "RINGSHARD_SELECTOR", "RINGSHARD_PRINT_RING", "RINGSHARD_PACK",
	}, printring.Variables)
	// ofService matches what the kubelet sets for each Service of the namespace.
	ofService = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)?)$`)
)

// checkVariables refuses a slip, which would otherwise leave the program unsharded without a word.
func checkVariables() (err error) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(name), "RINGSHARD_") && strings.TrimSpace(value) != "" && !slices.Contains(variables, name) && !ofService.MatchString(name) {
			err = errors.Join(err, fmt.Errorf("the variable %.80q is not known: remove it, or use one of %s", name, strings.Join(variables, ", ")))
		}
	}
	return err
}
