package cli

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/cli/terminal"
)

// The values of --dry-run are kubectl's.
const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

var dryRunModes = map[string]string{
	dryRunNone: dryRunNone, "false": dryRunNone, dryRunClient: dryRunClient, "true": dryRunClient, dryRunServer: dryRunServer,
}

type unlabelDocument struct {
	metav1.TypeMeta `json:",inline"`
	Ring            string       `json:"ring"`
	Label           string       `json:"label"`
	DryRun          string       `json:"dryRun"`
	Complete        bool         `json:"complete"`
	Resources       []unlabelled `json:"resources"`
	Errors          []string     `json:"errors"`
	// Copy names one object whose label came from a template, if any were kept for that.
	Copy string `json:"copy,omitempty"`
}

type unlabelled struct {
	Group    string `json:"group"`
	Resource string `json:"resource"`
	Removed  int    `json:"removed"`
	Failed   int    `json:"failed"`
	Kept     int    `json:"kept,omitempty"`
}

func (d *unlabelDocument) render(page *terminal.Page) {
	if len(d.Resources) == 0 {
		if d.Complete {
			page.Linef("Found no object with the label %s.", d.Label)
		}
		return
	}
	heading, summary := "REMOVED", "Removed %s from %s."
	if d.DryRun != dryRunNone {
		heading, summary = "TO REMOVE", "Would remove %s from %s (dry run)."
	}
	page.Row("RESOURCE", heading, "FAILED")
	total, kept := 0, 0
	for _, r := range d.Resources {
		page.Row(schema.GroupResource{Group: r.Group, Resource: r.Resource}.String(), strconv.Itoa(r.Removed), strconv.Itoa(r.Failed))
		total, kept = total+r.Removed, kept+r.Kept
	}
	page.Linef(summary, d.Label, terminal.Count(total, "object"))
	if kept > 0 {
		page.Linef("Left it on %s, because it was copied into pod templates, such as that of %s.", terminal.Count(kept, "object"), d.Copy)
		page.Linef("It does no harm there. To be rid of it, make those workloads again and repeat the command.")
	}
}
