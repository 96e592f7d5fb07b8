package background

import (
	"cmp"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/ringshard/ringshard/internal/shard/caller"
)

// Work says, for each mark, where one of its goroutines is that does the program's own work.
type Work struct{ places map[string]string }

// Of returns "" if there is none, or m is nil.
func (w Work) Of(m *Mark) string {
	if m == nil {
		return ""
	}
	return w.places[m.name]
}

// Find looks at every goroutine.
func Find() Work {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // A Builder does not fail.
	return parse(profile.String())
}

var frameLine = regexp.MustCompile(`(?m)^#\t0x\w+\t+(\S+)\+0x\w+\t+(.*):(\d+)$`)

type frame struct {
	function, file string
	line           int
}

func parse(profile string) Work {
	w := Work{places: map[string]string{}}
	for record := range strings.SplitSeq(profile, "\n\n") {
		// An offer waits for this, and nearly all of a profile is the manager's. An expression would take long over that.
		_, labelled, _ := strings.Cut(record, `"`+labelKey+`":"`)
		mark, _, _ := strings.Cut(labelled, `"`)
		if mark == "" || mark == Manager.name {
			continue
		}
		var stack []frame
		for _, match := range slices.Backward(frameLine.FindAllStringSubmatch(record, -1)) {
			line, _ := strconv.Atoi(match[3])
			stack = append(stack, frame{match[1], match[2], line})
		}
		// The least, so that the answer does not change from call to call.
		if place := placeOf(stack); place != "" {
			w.places[mark] = min(place, cmp.Or(w.places[mark], place))
		}
	}
	return w
}

// placeOf takes a stack with its outermost call first. It returns "" for plumbing.
func placeOf(stack []frame) string {
	stack = slices.DeleteFunc(stack, func(f frame) bool { return starters.MatchString(f.function) })
	if len(stack) == 0 {
		return ""
	}
	// A loop of package wait is whose function it calls. While it sleeps, that is not known.
	entry := stack[max(0, slices.IndexFunc(stack, func(f frame) bool { return !strings.HasPrefix(f.function, waitPackage) }))]
	if plumbing.MatchString(entry.function) && !notPlumbing.MatchString(entry.function) {
		return ""
	}
	if own := slices.IndexFunc(stack, func(f frame) bool { return !caller.InLibrary(f.function) }); own >= 0 {
		return caller.Place(stack[own].file, stack[own].line)
	}
	return "(" + entry.function + ")"
}

const waitPackage = "k8s.io/apimachinery/pkg/util/wait."

func prefixes(all ...string) *regexp.Regexp {
	for i := range all {
		all[i] = regexp.QuoteMeta(all[i])
	}
	return regexp.MustCompile("^(" + strings.Join(all, "|") + ")")
}

var (
	// starters say nothing of the goroutine that they start.
	starters = prefixes("runtime.", "sync.", "time.", waitPackage+"(*Group)", "golang.org/x/sync/")

	// plumbing starts the goroutines that a reconcile causes by using something that the process shares.
	// They do nothing for an object, and serve whoever comes next.
	plumbing = prefixes(
		// Connections.
		"net.", "net/http", "crypto/tls.", "golang.org/x/net/http2.", "google.golang.org/grpc", "database/sql.", "context.",
		"k8s.io/client-go/transport.", "k8s.io/client-go/plugin/", "k8s.io/client-go/util/workqueue.",
		// Informers of a cache that runs already, and their handlers.
		"k8s.io/client-go/tools/cache", "k8s.io/apimachinery/pkg/watch.", "sigs.k8s.io/controller-runtime/pkg/cache/internal.",
		"sigs.k8s.io/controller-runtime/pkg/internal/syncs.", "sigs.k8s.io/controller-runtime/pkg/internal/source.", "sigs.k8s.io/controller-runtime/pkg/source.",
		// Events and logs.
		"k8s.io/client-go/tools/record.", "k8s.io/client-go/tools/events.", "sigs.k8s.io/controller-runtime/pkg/internal/recorder.", "k8s.io/klog/", "os/signal.",
		// The reconcile itself, and our own.
		"sigs.k8s.io/controller-runtime/pkg/internal/controller.(*Controller[...]).Start.", "github.com/ringshard/ringshard/internal/shard/",
	)
	// notPlumbing, among that, is a server or an informer that the program has started itself.
	notPlumbing = regexp.MustCompile(`(\(\*Server\)\.(ListenAnd)?Serve|^net/http\.(ListenAnd)?Serve|` +
		`\(\*(sharedIndexInformer|controller)\)\.Run(WithContext)?$|\(\*Informers\)\.Start$)`)
)
