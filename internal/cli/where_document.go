package cli

import (
	"fmt"
	"path"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/cli/ringstatus"
	"github.com/ringshard/ringshard/internal/cli/terminal"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/placement"
)

// whereDocument has each ring that was looked in, either in Rings or in Exclusions.
type whereDocument struct {
	metav1.TypeMeta `json:",inline"`
	Object          objectName    `json:"object"`
	Rings           []whereabouts `json:"rings"`
	Exclusions      []exclusion   `json:"exclusions"`
}

type objectName struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (o objectName) String() string {
	return schema.GroupKind{Group: o.Group, Kind: o.Kind}.String() + " " + path.Join(o.Namespace, o.Name)
}

type whereabouts struct {
	Ring      string                `json:"ring"`
	Pool      string                `json:"pool,omitempty"`
	Root      objectName            `json:"root"`
	Key       partition.Key         `json:"key"`
	Partition int                   `json:"partition"`
	Label     *string               `json:"label,omitempty"`
	Shard     *holder               `json:"shard,omitempty"`
	Move      *pendingMove          `json:"move,omitempty"`
	Obstacles []ringstatus.Obstacle `json:"obstacles"`
	Problems  []string              `json:"problems"`
	// checked says that its shard would report an obstacle.
	checked bool
}

type holder struct {
	Name  string           `json:"name"`
	State ringstatus.State `json:"state"`
}

type pendingMove struct {
	WaitingFor ringstatus.Wait `json:"waitingFor"`
	Message    string          `json:"message"`
}

type exclusion struct {
	Ring    string  `json:"ring"`
	Reason  string  `json:"reason"`
	Message string  `json:"message"`
	Label   *string `json:"label,omitempty"`
}

const reasonNotListed = "ResourceNotListed"

// exclusionReasons leaves out placement.Unnamed, which no stored object can be.
var exclusionReasons = map[placement.Exclusion]string{
	placement.NamespaceNotSelected: "NamespaceNotSelected",
	placement.ObjectNotSelected:    "ObjectNotSelected",
	placement.SeveralOwners:        "SeveralOwners",
	placement.NoMainOwner:          "NoMainOwner",
}

func (d *whereDocument) render(page *terminal.Page) {
	if len(d.Rings) > 0 {
		page.Row("Object:", d.Object.String())
	} else if len(d.Exclusions) > 0 {
		page.Linef("%s is in no ring.", d.Object)
	} else {
		page.Linef("%s is in no ring: the cluster has none.", d.Object)
	}
	for i := range d.Rings {
		if i > 0 {
			page.Row()
		}
		d.Rings[i].render(page, d.Object)
	}
	for _, out := range d.Exclusions {
		if out.Label != nil {
			out.Message += fmt.Sprintf(" (it still has the label %q)", *out.Label)
		} else if out.Reason == reasonNotListed && len(d.Rings) > 0 {
			continue
		}
		page.Row("Not in "+out.Ring+":", out.Message)
	}
}

func (w *whereabouts) render(page *terminal.Page, object objectName) {
	root, shard := w.Root.String(), "none: the partition is unowned"
	if w.Root == object {
		root = "itself"
	}
	if w.Shard != nil {
		shard = fmt.Sprintf("%s (%s)", w.Shard.Name, w.Shard.State)
	}
	page.Row("Ring:", w.Ring)
	page.Row("Root owner:", root)
	page.Row("Key:", string(w.Key))
	page.Row("Partition:", strconv.Itoa(w.Partition))
	if w.Pool != "" {
		page.Row("Pool:", w.Pool)
	}
	page.Row("Shard:", shard)
	for _, obstacle := range w.Obstacles {
		page.Row("Held up:", fmt.Sprintf("(%s) %s", obstacle.Reason, obstacle.Message))
	}
	if len(w.Obstacles) == 0 && w.checked {
		page.Row("Held up:", "no")
	} else if len(w.Obstacles) == 0 {
		page.Row("Held up:", "not as far as its shard reports, which is not everything")
	}
	for _, problem := range w.Problems {
		page.Row("Problem:", problem)
	}
}
