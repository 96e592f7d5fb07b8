package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Variable has the Settings.
const Variable = "RINGSHARD_CONTROLLERS"

const others = "*"

// Settings places parts by their names, in lower case.
type Settings map[string]Place

// ParseSettings reads "clustercache=everywhere,machine=sharded,*=leader".
func ParseSettings(text string) (Settings, error) {
	settings := Settings{}
	for item := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' || r == '\n' }) {
		name, value, _ := strings.Cut(item, "=")
		name, place := strings.TrimSpace(name), Place(strings.TrimSpace(value))
		switch {
		case strings.TrimSpace(item) == "":
			continue
		case name == "" || !slices.Contains([]Place{Sharded, Leader, Everywhere}, place):
			return nil, fmt.Errorf("%s has %.80q: each item must be NAME=sharded, NAME=leader or NAME=everywhere, with commas between them", Variable, strings.TrimSpace(item))
		case settings[name] != "" && settings[name] != place:
			return nil, fmt.Errorf("%s places %.80q twice: keep one", Variable, name)
		}
		settings[name] = place
	}
	return settings, nil
}

func setting(place Place, names ...string) string {
	return fmt.Sprintf("%s=%s=%s", Variable, strings.ToLower(strings.Join(names, "="+string(place)+",")), place)
}

// Apply places a part that the settings name. "*" stands for every controller that needs a leader and could run there.
func (s Settings) Apply(p *Part) error {
	place, named := s[strings.ToLower(p.Name)]
	if !named && p.Controller && !p.Fixed && p.Place != Everywhere && (s[others] != Sharded || p.Example != nil) {
		place = s[others]
	}
	switch {
	case place == "":
		return nil
	case place == Sharded && p.Example == nil:
		return fmt.Errorf("%s: %q cannot be sharded, since it is not a controller with a For: give its kind with shard.For or QueueOptions.Kind, or place it on the leader or everywhere", Variable, p.Name)
	}
	p.Place, p.Fixed, p.Why, p.Advice, p.fills = place, true, Variable+" says so", "", place == Everywhere
	return nil
}

// Check returns an error if the settings name a part that the plan lacks.
func (s Settings) Check(parts Plan) error {
	known := map[string]bool{}
	for _, p := range parts {
		known[strings.ToLower(p.Name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !known[name] && name != others {
			return fmt.Errorf("%s names %.80q, which this program does not have before its start. It has: %s", Variable, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}
