package planner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// member returns one whose row is "granted" or "granted/releasing", revoked at generation 5.
func member(role Role, row string) Member {
	m := Member{Role: role}
	granted, releasing, _ := strings.Cut(row, "/")
	m.Row.Granted, _ = partition.Parse(granted)
	m.Row.Releasing, _ = partition.Parse(releasing)
	m.Row.ReleasingSince = 5
	return m
}

func reporting(m Member, table types.UID, generation int64, held ...int) Member {
	m.Report = protocol.Report{Table: table, Generation: generation, Held: partition.Of(held...)}
	return m
}

// stepping returns a member that asks for steps, and has taken up its row but for what is loading.
func stepping(role Role, row string, step int32, loading ...int) Member {
	m := member(role, row)
	m.Report = protocol.Report{Table: "t", Generation: 9, Held: m.Row.Held(), Loading: partition.Of(loading...), Step: step}
	return m
}

func weighing(m Member, weight int32) Member {
	m.Report.Weight = weight
	return m
}

// balanced returns a member that balancing by load has given a share, and incoming partitions.
func balanced(m Member, share int, incoming ...int) Member {
	m.Row.Share, m.Row.Incoming = share, partition.Of(incoming...)
	return m
}

// pinning returns a member that can decline, and has taken up its row. What it is releasing was offered.
func pinning(m Member, pinned ...int) Member {
	m.Row.Offered = m.Row.Releasing
	m.Report = protocol.Report{Table: "t", Generation: 9, Held: m.Row.Held(), Offers: true, Pinned: partition.Of(pinned...)}
	return m
}

func stopping(m Member) Member {
	m.Report.Leaving = true
	return m
}

func TestNext(t *testing.T) {
	draining, empty := member(Active, "0-3/4-7"), member(Active, "")
	for name, c := range map[string]struct {
		in   Input
		want string
	}{
		"a new ring":                        {Input{Members: []Member{empty, empty, empty, empty}}, "0-1 2-3 4-5 6-7"},
		"revoke before granting":            {Input{Members: []Member{member(Active, "0-7"), empty}}, "0-3/4-7 -"},
		"a report frees what it omits":      {Input{Members: []Member{reporting(draining, "t", 5, 0, 6), empty}}, "0-3/6 4-5,7"},
		"an old report frees nothing":       {Input{Members: []Member{reporting(draining, "t", 4), empty}}, "0-3/4-7 -"},
		"nor one on another table":          {Input{Members: []Member{reporting(draining, "u", 9), empty}}, "0-3/4-7 -"},
		"a newcomer waits":                  {Input{Members: []Member{member(Active, "0-7"), member(Newcomer, "")}}, "0-7 -"},
		"a newcomer inherits everything":    {Input{Members: []Member{member(Active, "0-1"), member(Active, "2-4"), member(Ended, "5-7"), member(Newcomer, "")}}, "0-1 2-4 5-7"},
		"a leaver covers what is wanted":    {Input{Members: []Member{member(Active, "0-3"), member(Leaving, "4-7"), empty}}, "0-3 /4-7 -"},
		"a frozen shard is left alone":      {Input{Members: []Member{member(Frozen, "0-5"), member(Frozen, ""), empty}}, "0-5 - 6-7"},
		"one step at a time":                {Input{Members: []Member{stepping(Active, "0-7", 2), empty}}, "0-5/6-7 -"},
		"steps are equal":                   {Input{Members: []Member{stepping(Active, "0-7", 3), empty}}, "0-5/6-7 -"},
		"a step waits for the drain":        {Input{Members: []Member{stepping(Active, "0-5/6-7", 2), empty}}, "0-5/6-7 -"},
		"and for the grant to be seen":      {Input{Members: []Member{stepping(Active, "0-5", 2), member(Active, "6-7")}}, "0-5 6-7"},
		"and for the load":                  {Input{Members: []Member{stepping(Active, "0-5", 2), stepping(Active, "6-7", 0, 6, 7)}}, "0-5 6-7"},
		"and follows that":                  {Input{Members: []Member{stepping(Active, "0-5", 2), stepping(Active, "6-7", 0)}}, "0-3/4-5 6-7"},
		"or its own deadline":               {Input{Overdue: true, Members: []Member{stepping(Active, "0-5", 2), member(Active, "6-7")}}, "0-3/4-5 6-7"},
		"a straggler delays no step":        {Input{Members: []Member{stepping(Active, "0-6/7", 4), empty}}, "0-3/4-7 -"},
		"nor does a frozen shard":           {Input{Members: []Member{stepping(Active, "0-5", 1), member(Frozen, "/7"), stepping(Active, "6", 0)}}, "0-4/5 /7 6"},
		"small surpluses share a step":      {Input{Members: []Member{stepping(Active, "0-3", 4), stepping(Active, "4-7", 4), empty, empty}}, "0-1/2-3 4-5/6-7 - -"},
		"a leaver goes first, in steps":     {Input{Members: []Member{stepping(Active, "0-5", 1), stepping(Leaving, "6-7", 1), empty}}, "0-5 6/7 -"},
		"the one with least left":           {Input{Members: []Member{stepping(Leaving, "0-5", 1), stepping(Leaving, "6-7", 1), empty}}, "0-5 6/7 -"},
		"but at once where it is loading":   {Input{Members: []Member{stepping(Leaving, "0-7", 1, 0, 1, 2), empty}}, "3-7/0-2 -"},
		"no step holds up a free partition": {Input{Members: []Member{stepping(Active, "0", 1, 0), stepping(Ended, "1-7", 1)}}, "0-7"},
		"weights":                           {Input{Members: []Member{weighing(empty, 300), empty}}, "0-5 6-7"},
		"a limit overrides a weight":        {Input{MaxPerShard: 4, Members: []Member{weighing(empty, 1000), empty, empty}}, "0-3 4-5 6-7"},
		"a share by load stays":             {Input{ByLoad: true, Members: []Member{balanced(member(Active, "0-4"), 5), balanced(member(Active, "5-7"), 3)}}, "0-4 5-7"},
		"within its bound":                  {Input{ByLoad: true, Members: []Member{balanced(member(Active, "0-6"), 7), balanced(member(Active, "7"), 1)}}, "0-4/5-6 7"},
		"unless the ring goes by count":     {Input{Members: []Member{balanced(member(Active, "0-4"), 5), balanced(member(Active, "5-7"), 3, 0)}}, "0-3/4 5-7"},
		"a new shard gets its own":          {Input{ByLoad: true, Members: []Member{balanced(member(Active, "0-4"), 5), balanced(member(Active, "5-7"), 3), weighing(empty, 200)}}, "0-1/2-4 5-6/7 -"},
		"incoming is revoked first":         {Input{ByLoad: true, Members: []Member{balanced(member(Active, "0-3"), 3), balanced(member(Active, "4-7"), 5, 1)}}, "0,2-3/1 4-7"},
		"and goes to nobody else":           {Input{ByLoad: true, Members: []Member{balanced(member(Active, "2-3"), 3, 1), balanced(member(Active, "4-7"), 5, 0)}}, "1-3 0,4-7"},
		"nor to a shard that went silent":   {Input{ByLoad: true, Members: []Member{balanced(member(Active, "1-3"), 3), balanced(member(Frozen, "4-7"), 5, 0)}}, "0-3 4-7"},
		"nor comes from one":                {Input{ByLoad: true, Members: []Member{balanced(member(Frozen, "0-3"), 3), balanced(member(Active, "4-7"), 5, 0)}}, "0-3 4-7"},
		"a move is offered":                 {Input{Members: []Member{pinning(member(Active, "0-7")), empty}}, "0-3/4-7? -"},
		"others go in place of the pinned":  {Input{Members: []Member{pinning(member(Active, "0-3/6-7"), 6, 7), member(Active, "4-5")}}, "0-1,6-7/2-3? 4-5"},
		"the others share what pins leave":  {Input{Members: []Member{pinning(member(Active, "0-5"), 0, 1, 2, 3, 4, 5), empty, empty}}, "0-5 6 7"},
		"a drain is offered":                {Input{Members: []Member{pinning(member(Leaving, "0-7"), 2), empty}}, "2/0-1,3-7? -"},
		"and so is a limit":                 {Input{MaxPerShard: 1, Members: []Member{pinning(member(Active, "0-7"), 6, 7)}}, "6-7/0-5?"},
		"a stop is forced":                  {Input{Members: []Member{stopping(pinning(member(Leaving, "0-5/6-7"), 2, 6)), empty}}, "/0-7 -"},
		"and so is a change of mode":        {Input{Recall: true, Members: []Member{pinning(member(Active, "0-5/6-7"), 2, 6)}}, "/0-7"},
		"nothing replaces a move for load":  {Input{ByLoad: true, Members: []Member{balanced(pinning(member(Active, "1-3/0"), 0), 3), balanced(member(Active, "4-7"), 5, 0)}}, "0-3 4-7"},
		"what is withheld upsets no share":  {Input{Withheld: partition.Of(6, 7), Members: []Member{member(Active, "0-2"), member(Active, "3-5")}}, "0-2 3-5"},
		"the lasting go where they are few": {Input{Lasting: partition.Of(0, 1, 6, 7), Members: []Member{member(Active, "0-2"), member(Active, "3-5")}}, "0-2 3-4,6-7/5"},
		"a lowered limit":                   {Input{MaxPerShard: 3, Members: []Member{member(Active, "0-7")}}, "0-2/3-7"},
	} {
		c.in.Table, c.in.Generation, c.in.Partitions = "t", 9, 8
		var rows []string
		for _, row := range Next(c.in).Rows {
			if text := strings.TrimSuffix(row.Granted.String()+"/"+row.Releasing.String(), "/"); !row.Offered.Empty() && row.Offered == row.Releasing {
				rows = append(rows, text+"?")
			} else if text != "" {
				rows = append(rows, text)
			} else {
				rows = append(rows, "-")
			}
		}
		if got := strings.Join(rows, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// advance replaces the rows with the next plan's, and checks that no partition has two holders or
// leaves one that has not let go of it.
func advance(t *rapid.T, in *Input) (granted int, changed bool) {
	rows := Next(*in).Rows
	in.Members = slices.DeleteFunc(in.Members, func(m Member) bool { return m.Role == Ended })
	var taken partition.Set
	for i, row := range rows {
		m := &in.Members[i]
		if !taken.Intersect(row.Held()).Empty() || !row.Granted.Intersect(row.Releasing).Empty() {
			t.Fatalf("row %d shares partitions: %+v", i, rows)
		}
		taken = taken.Union(row.Held())
		if lost := m.Row.Held().Minus(row.Held()); !lost.Empty() &&
			(m.Report.Generation < m.Row.ReleasingSince || !lost.Intersect(m.Report.Held.Union(m.Row.Granted)).Empty()) {
			t.Fatalf("row %d lost %s without having reported it free", i, lost)
		}
		if !row.Releasing.Minus(m.Row.Releasing).Empty() && row.ReleasingSince != in.Generation+1 {
			t.Fatalf("row %d has a revocation dated %d", i, row.ReleasingSince)
		}
		granted, changed = granted+row.Granted.Minus(m.Row.Granted).Len(), changed || row != m.Row
		m.Row = row
	}
	in.Generation++
	return granted, changed
}

func TestSafeBalancedStickyAndMinimal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := Input{Table: "t", Generation: 1, Partitions: rapid.IntRange(1, 100).Draw(t, "partitions"), MaxPerShard: rapid.IntRange(0, 60).Draw(t, "limit")}
		in.Members = []Member{{Role: Active}}
		for _, role := range rapid.SliceOfN(rapid.SampledFrom([]Role{Active, Active, Leaving, Ended}), 0, 12).Draw(t, "roles") {
			in.Members = append(in.Members, Member{Role: role})
		}
		for p := range in.Partitions {
			if i := rapid.IntRange(-1, len(in.Members)-1).Draw(t, "holder"); i >= 0 {
				in.Members[i].Row.Granted.Add(p)
			}
		}
		steps := rapid.SliceOfN(rapid.Int32Range(0, 20), 1, 3).Draw(t, "steps")
		for i := range in.Members {
			in.Members[i].Report.Step = steps[i%len(steps)]
		}
		loads := func() (sizes []int) {
			for _, m := range in.Members {
				if m.Role == Active {
					sizes = append(sizes, m.Row.Granted.Len())
				}
			}
			slices.Sort(sizes)
			return sizes
		}
		before, moves := loads(), 0

		// For a while reports come late and drains are slow, and then no longer.
		for round := 0; ; round++ {
			in.Overdue = round < 5 && rapid.Bool().Draw(t, "overdue")
			granted, changed := advance(t, &in)
			moves += granted
			if round > 5 && !changed {
				break
			} else if round > 10+2*in.Partitions*min(1, int(slices.Max(steps))) {
				t.Fatal("the plans do not come to rest")
			}
			for i := range in.Members {
				m := &in.Members[i]
				if round < 5 && rapid.Bool().Draw(t, "silent") {
					continue
				}
				m.Report = protocol.Report{Table: "t", Generation: in.Generation, Held: m.Row.Granted, Step: m.Report.Step}
				if round < 5 {
					m.Report.Held = m.Report.Held.Union(m.Row.Releasing.Intersect(partition.First(rapid.IntRange(0, 100).Draw(t, "busy"))))
				}
			}
		}

		// Pairing the sorted shares gives the fewest moves that can lead from one to the other.
		after, total, fewest := loads(), 0, 0
		for i := range after {
			total, fewest = total+after[i], fewest+max(0, after[i]-before[i])
		}
		want := in.Partitions
		if in.MaxPerShard > 0 {
			want = min(want, in.MaxPerShard*len(after))
		}
		if total != want || after[len(after)-1]-after[0] > 1 || moves != fewest {
			t.Fatalf("from %v to %v in %d moves; want %d partitions spread evenly in %d", before, after, moves, want, fewest)
		}
	})
}

func TestWeightsAndMovesForLoadAreSafeAndComeToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := Input{Table: "t", Generation: 1, ByLoad: true, Partitions: rapid.IntRange(1, 100).Draw(t, "partitions")}
		in.MaxPerShard = rapid.SampledFrom([]int{0, 0, 7, 40}).Draw(t, "limit")
		byLoad := rapid.Bool().Draw(t, "byLoad")
		for _, role := range append(rapid.SliceOfN(rapid.SampledFrom([]Role{Active, Active, Active, Leaving, Ended}), 0, 8).Draw(t, "roles"), Active) {
			m := weighing(Member{Role: role}, rapid.SampledFrom([]int32{0, 1, 10, 250, protocol.MaxWeight}).Draw(t, "weight"))
			if m.Report.Step = rapid.Int32Range(0, 5).Draw(t, "step"); byLoad {
				m = balanced(m, rapid.IntRange(0, 30).Draw(t, "share"), rapid.SliceOfN(rapid.IntRange(0, 110), 0, 9).Draw(t, "incoming")...)
			}
			in.Members = append(in.Members, m)
		}
		for p := range in.Partitions {
			if i := rapid.IntRange(-1, len(in.Members)-1).Draw(t, "holder"); i >= 0 {
				in.Members[i].Row.Granted.Add(p)
			}
		}
		for round, changed := 0, true; changed || round < 3; round++ {
			if round > 10+6*in.Partitions {
				t.Fatal("the plans do not come to rest")
			}
			if !slices.Equal(Next(in).Rows, Next(in).Rows) {
				t.Fatal("the same input gave two plans")
			}
			_, changed = advance(t, &in)
			for i := range in.Members {
				m := &in.Members[i]
				m.Report.Table, m.Report.Generation, m.Report.Held = "t", in.Generation, m.Row.Granted
			}
		}

		active := slices.DeleteFunc(in.Members, func(m Member) bool { return m.Role != Active })
		limit, weights, total := cmp.Or(in.MaxPerShard, in.Partitions), 0, 0
		for _, m := range active {
			weights, total = weights+m.Report.WeightOrDefault(), total+m.Row.Granted.Len()
		}
		if want := min(in.Partitions, limit*len(active)); total != want {
			t.Fatalf("%d partitions are granted; want %d", total, want)
		}
		for i, m := range active {
			got, fair := float64(m.Row.Granted.Len()), float64(in.Partitions*m.Report.WeightOrDefault())/float64(weights)
			switch {
			case got > float64(limit), !m.Row.Incoming.Empty():
				t.Fatalf("row %d is %+v", i, m.Row)
			case in.MaxPerShard > 0:
			case m.Row.Share == 0 && math.Abs(got-fair) >= 1, got > Spread*(fair+1)+1:
				t.Fatalf("row %d has %v partitions, and its weight is good for %.2f", i, got, fair)
			}
		}
	})
}

func TestPlansAroundPinsComeToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := Input{Table: "t", Generation: 1, ByLoad: true, Partitions: rapid.IntRange(1, 60).Draw(t, "partitions")}
		in.MaxPerShard = rapid.SampledFrom([]int{0, 0, 7, 30}).Draw(t, "limit")
		sets := rapid.Map(rapid.SliceOfN(rapid.IntRange(0, in.Partitions-1), 0, 90), func(p []int) partition.Set { return partition.Of(p...) })
		restless, plain := sets.Draw(t, "restless"), rapid.Bool().Draw(t, "plain")
		in.Lasting = sets.Draw(t, "lasting")
		for _, role := range append(rapid.SliceOfN(rapid.SampledFrom([]Role{Active, Active, Active, Leaving, Ended}), 0, 6).Draw(t, "roles"), Active) {
			m := Member{Role: role, Report: protocol.Report{Offers: true, Step: rapid.Int32Range(0, 5).Draw(t, "step")}}
			if !plain {
				m = balanced(weighing(m, rapid.SampledFrom([]int32{0, 10, 250}).Draw(t, "weight")), rapid.IntRange(0, 30).Draw(t, "share"))
				m.Row.Incoming = sets.Draw(t, "incoming").Highest(4)
			}
			in.Members = append(in.Members, m)
		}
		for p := range in.Partitions {
			in.Members[rapid.IntRange(0, len(in.Members)-1).Draw(t, "holder")].Row.Granted.Add(p)
		}
		for round, changed := 0, true; changed || round < 3; round++ {
			if round > 10+8*in.Partitions {
				t.Fatal("the plans do not come to rest")
			}
			_, changed = advance(t, &in)
			for i := range in.Members {
				m := &in.Members[i]
				if m.Row.Offered != m.Row.Releasing || !m.Report.Pinned.Minus(m.Row.Granted).Empty() {
					t.Fatalf("row %d is %+v, with [%s] pinned", i, m.Row, m.Report.Pinned)
				}
				m.Report.Pinned = m.Report.Pinned.Union(m.Row.Offered.Intersect(restless))
				m.Report.Table, m.Report.Generation, m.Report.Held = "t", in.Generation, m.Row.Granted.Union(m.Report.Pinned)
			}
		}

		fewest, unheld := in.Partitions, partition.First(in.Partitions)
		for _, m := range in.Members {
			if unheld = unheld.Minus(m.Row.Granted); m.Role == Active {
				fewest = min(fewest, m.Row.Granted.Len())
			}
		}
		if !unheld.Empty() && (in.MaxPerShard == 0 || plain && fewest < in.MaxPerShard) {
			t.Fatalf("nobody has [%s]", unheld)
		}
		for i, m := range in.Members {
			n := m.Row.Granted.Len()
			tooMany := m.Role == Leaving || in.MaxPerShard > 0 && n > in.MaxPerShard || plain && n > fewest+1
			if tooMany && m.Row.Granted != m.Report.Pinned {
				t.Fatalf("row %d keeps [%s] with only [%s] pinned, and another has %d", i, m.Row.Granted, m.Report.Pinned, fewest)
			}
		}
	})
}

func TestACanaryGetsATwentyFirst(t *testing.T) {
	in := Input{Partitions: partition.Max, Members: []Member{{Role: Active}, {Role: Active}, weighing(Member{Role: Active}, 10)}}
	if got := Next(in).Rows[2].Granted.Len(); got != 49 {
		t.Errorf("it got %d partitions", got)
	}
}

// crowd is 1,024 partitions on 500 shards with the longest names, of which every tenth has ended.
func crowd() Input {
	in := Input{Table: "t", Partitions: partition.Max, Members: make([]Member, 500)}
	for i := range in.Members {
		in.Members[i] = Member{Role: Active, Row: protocol.Row{
			Shard: fmt.Sprintf("%0253d", i), LeaseUID: types.UID(fmt.Sprintf("%036d", i)), LeaseDuration: 15 * time.Second,
		}}
		if i%10 == 0 {
			in.Members[i].Role = Ended
		}
	}
	for p := range partition.Max {
		in.Members[p%500].Row.Granted.Add(p)
	}
	return in
}

func TestLargeTableIsSmall(t *testing.T) {
	table := protocol.Table{}
	for _, m := range crowd().Members {
		table.Rows = append(table.Rows, m.Row)
	}
	text, err := json.Marshal(table.Object())
	if t.Logf("%d KiB", len(text)>>10); err != nil || len(text) > 256<<10 {
		t.Errorf("too large, or %v", err)
	}
}

func BenchmarkNext(b *testing.B) {
	in := crowd()
	for b.Loop() {
		Next(in)
	}
}
