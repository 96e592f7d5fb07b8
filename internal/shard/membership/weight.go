package membership

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// WeightUsage describes the flag --shard-weight.
const WeightUsage = "This shard's share of the ring against that of others, as a `number` from 1 to 10000. The default is 100."

var errWeight = fmt.Errorf("use a whole number from 1 to %d; to leave a shard no partitions, run ringshard drain", protocol.MaxWeight)

// ParseWeight reads a weight that a user has written. It refuses 0, which would mean the default.
func ParseWeight(text string) (int, error) {
	weight, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || weight < 1 || weight > protocol.MaxWeight {
		return 0, errWeight
	}
	return weight, nil
}
