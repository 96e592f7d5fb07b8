package ringstatus

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// topRows is how many rows a table has for their work, and as many for their waits.
const topRows = 10

// Top is what `ringshard top` shows of a ring.
type Top struct {
	Name       string  `json:"name"`
	Namespaces []Usage `json:"namespaces"`
	Objects    []Usage `json:"objects"`
	// Shards is the number that have been heard. Unknown are those that are silent, or do not say.
	Shards  int      `json:"shards"`
	Unknown []string `json:"unknown"`
}

// Usage is a protocol.Usage, with the shards that report it.
type Usage struct {
	Namespace          string   `json:"namespace"`
	Name               string   `json:"name,omitempty"`
	Controller         string   `json:"controller,omitempty"`
	Busy               float64  `json:"busy"`
	Waiting            int      `json:"waiting"`
	LongestWaitSeconds float64  `json:"longestWaitSeconds"`
	Shards             []string `json:"shards"`
}

// TopOf merges the latest samples of a ring's live shards.
func TopOf(ring string, leases []protocol.Lease, now time.Time) Top {
	top := Top{Name: ring, Unknown: []string{}}
	var namespaces, objects []protocol.Usage
	shards := map[[3]string][]string{}
	id := func(u protocol.Usage) [3]string { return [3]string{u.Namespace, u.Name, u.Controller} }
	for i := range leases {
		lease := &leases[i]
		switch load := &lease.Report.Load; {
		case lease.Ended() || lease.Notice() != "":
		case Overdue(lease, now) || load.Sample == 0 || load.Busy != "" && load.Top == "":
			top.Unknown = append(top.Unknown, cmp.Or(lease.Shard, lease.Name))
		default:
			top.Shards++
			ownNamespaces, ownObjects := load.Top.Usages()
			namespaces, objects = append(namespaces, ownNamespaces...), append(objects, ownObjects...)
			for _, u := range slices.Concat(ownNamespaces, ownObjects) {
				shards[id(u)] = append(shards[id(u)], lease.Shard)
			}
		}
	}
	rows := func(usages []protocol.Usage) []Usage {
		rows := []Usage{}
		for _, u := range protocol.Leading(usages, topRows) {
			rows = append(rows, Usage{u.Namespace, u.Name, u.Controller, math.Round(u.Busy*1e4) / 1e4, u.Waiting, u.Longest.Seconds(), shards[id(u)]})
		}
		return rows
	}
	top.Namespaces, top.Objects = rows(protocol.ByNamespace(namespaces)), rows(objects)
	return top
}

// Render writes it for a person to read.
func (t *Top) Render(page *terminal.Page, _ time.Time) {
	page.Row("Ring:", t.Name)
	if len(t.Unknown) > 0 {
		page.Row("Left out:", someOf(t.Unknown)+" (silent, just started, of an older version, or under `ringshard run`)")
	}
	switch page.Row(); {
	case t.Shards == 0:
		page.Linef("No live shard says what it works on.")
	case len(t.Namespaces) == 0:
		page.Linef("Nothing was reconciled or waited in the last few seconds, apart from replays and resyncs.")
	default:
		page.Row("NAMESPACE", "BUSY", "WAITING", "LONGEST WAIT", "SHARDS")
		for i := range t.Namespaces {
			t.Namespaces[i].render(page)
		}
		page.Row()
		page.Row("NAMESPACE", "OBJECT", "CONTROLLER", "BUSY", "WAITING", "LONGEST WAIT", "SHARD")
		for i := range t.Objects {
			t.Objects[i].render(page, t.Objects[i].Name, t.Objects[i].Controller)
		}
	}
}

func (u *Usage) render(page *terminal.Page, names ...string) {
	figures := []string{fmt.Sprintf("%.2f", u.Busy), strconv.Itoa(u.Waiting), fmt.Sprintf("%.1fs", u.LongestWaitSeconds), someOf(u.Shards)}
	page.Row(slices.Concat([]string{cmp.Or(u.Namespace, "(cluster)")}, names, figures)...)
}

func someOf(shards []string) string {
	const most = 3
	if len(shards) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shards[:most], ", "), len(shards)-most)
	}
	return strings.Join(shards, ", ")
}
