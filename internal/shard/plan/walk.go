package plan

import (
	"reflect"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ringshard/ringshard/internal/shard/insides"
)

// memory is something through which goroutines work together: a lock, a concurrent value or a channel.
type memory struct {
	// where is its type and field, for people.
	where   string
	channel bool
	// own says that it is in the very value that the manager runs, or in what only wraps that.
	own bool
}

// reach is the memory that one part can get to, by address.
type reach map[unsafe.Pointer]memory

// walker finds the reach of parts. It cannot see into closures or package variables.
type walker struct {
	// worthwhile says which types can lead to memory.
	worthwhile map[reflect.Type]bool
	// structs has those that were passed, for a method value whose receiver is known only by address and name.
	structs map[insides.Receiver]reflect.Value
}

type visit struct {
	at unsafe.Pointer
	as reflect.Type
}

type walk struct {
	*walker
	found     reach
	visited   map[visit]bool
	receivers []insides.Receiver
}

func reachOf(parts []*Part) map[*Part]reach {
	w := &walker{worthwhile: map[reflect.Type]bool{}, structs: map[insides.Receiver]reflect.Value{}}
	walks, all := map[*Part]*walk{}, map[*Part]reach{}
	for _, p := range parts {
		walks[p] = &walk{walker: w, found: reach{}, visited: map[visit]bool{}}
		for i, root := range p.roots {
			walks[p].value(root, p.Name, i == 0)
		}
	}
	for p, one := range walks {
		for i := 0; i < len(one.receivers); i++ {
			one.value(w.structs[one.receivers[i]], p.Name, false)
		}
		all[p] = one.found
	}
	return all
}

var (
	// plumbing are the packages of clients, caches, schemes, recorders, loggers, configs, metrics and the like. Every
	// shard has its own, and none of them holds what one part has worked out for another.
	plumbing = regexp.MustCompile(`^(context|crypto|database|log|math|net|os|reflect|regexp|text|html|time|testing` +
		`|github\.com/(go-logr|prometheus|sirupsen|rs/zerolog|spf13|google/cel-go)|go\.(uber\.org/zap|opentelemetry\.io)|google\.golang\.org` +
		`|golang\.org/x/(time|oauth2|net)|k8s\.io/(api|klog|component-base|utils/clock|apimachinery/pkg/(runtime|api/meta|conversion))` +
		`|k8s\.io/client-go/(discovery|dynamic|gentype|informers|kubernetes|listers|metadata|rest|restmapper|scale|transport|util/flowcontrol|tools/(record|events|leaderelection))` +
		`|sigs\.k8s\.io/controller-runtime/pkg/(cache|certwatcher|client|cluster|log|manager|metrics|webhook|internal/recorder)` +
		`|github\.com/ringshard/ringshard/(pkg/shard|pkg/shard/clientgo|internal/shard/(sharded|shardcache|childlabel|printring))$)(/|$)`)
	// plumbingMethods tell the same of a program's own types: rate limiters, informers and their factories.
	plumbingMethods = [][]string{{"When", "NumRequeues"}, {"HasSynced", "AddEventHandler"}, {"InformerFor", "WaitForCacheSync"}}

	shared = map[reflect.Type]bool{
		reflect.TypeFor[sync.Mutex](): true, reflect.TypeFor[sync.RWMutex](): true, reflect.TypeFor[sync.Map](): true,
		reflect.TypeFor[atomic.Value](): true, reflect.TypeFor[atomic.Bool](): true,
	}
	// signal is the type of a channel that only tells of a stop or an election.
	signal = reflect.TypeFor[<-chan struct{}]()
)

func isShared(t reflect.Type) bool {
	return shared[t] || t.PkgPath() == "sync/atomic" && strings.HasPrefix(t.Name(), "Pointer[")
}

func isPlumbing(t reflect.Type) bool {
	if plumbing.MatchString(t.PkgPath()) || t == signal || t == reflect.TypeFor[sync.Once]() || t == reflect.TypeFor[sync.Pool]() {
		return true
	}
	for _, methods := range plumbingMethods {
		_, first := t.MethodByName(methods[0])
		if _, second := t.MethodByName(methods[1]); first && second {
			return true
		}
	}
	return false
}

// leadsOn keeps a walk out of plain data, however large.
func (w *walker) leadsOn(t reflect.Type) bool {
	if known, ok := w.worthwhile[t]; ok {
		return known
	}
	w.worthwhile[t] = true // For a type that contains itself.
	var leads bool
	switch kind := t.Kind(); {
	case isPlumbing(t) && kind != reflect.Func:
	case isShared(t), kind == reflect.Chan, kind == reflect.Interface, kind == reflect.Func:
		leads = true
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		leads = w.leadsOn(t.Elem())
	case kind == reflect.Struct:
		for f := range t.Fields() {
			leads = w.leadsOn(f.Type) || leads
		}
	}
	w.worthwhile[t] = leads
	return leads
}

func (w *walk) note(at unsafe.Pointer, m memory) {
	if before, ok := w.found[at]; !ok || m.own && !before.own {
		w.found[at] = m
	}
}

// value is told where v is kept, and whether that is still the part itself.
func (w *walk) value(v reflect.Value, where string, own bool) {
	if !v.IsValid() || !w.leadsOn(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Chan:
		if !v.IsNil() {
			w.note(v.UnsafePointer(), memory{where: where, channel: true, own: own})
		}
	case reflect.Func:
		if receiver, ok := insides.ReceiverOf(v); ok {
			w.receivers = append(w.receivers, receiver)
		}
	case reflect.Interface:
		w.value(v.Elem(), where, own)
	case reflect.Pointer, reflect.Map:
		if v.IsNil() || w.visited[visit{v.UnsafePointer(), v.Type()}] {
			return
		}
		w.visited[visit{v.UnsafePointer(), v.Type()}] = true
		if v.Kind() == reflect.Map {
			w.elements(v, where)
		} else if insides.IsController(v) {
			w.note(v.UnsafePointer(), memory{where: where}) // Whoever has it can give it watches.
		} else {
			w.value(v.Elem(), where, own)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Len() > 0 {
			if w.visited[visit{v.UnsafePointer(), v.Type()}] {
				return
			}
			w.visited[visit{v.UnsafePointer(), v.Type()}] = true
		}
		w.elements(v, where)
	case reflect.Struct:
		w.fields(v, where, own)
	default:
	}
}

func (w *walk) elements(v reflect.Value, where string) {
	for _, element := range v.Seq2() {
		w.value(element, where, false)
	}
}

func (w *walk) fields(v reflect.Value, where string, own bool) {
	t := v.Type()
	if isShared(t) {
		if v.CanAddr() {
			w.note(v.Addr().UnsafePointer(), memory{where: where, own: own})
		}
		return
	}
	if v.CanAddr() {
		w.structs[insides.Receiver{At: v.Addr().UnsafePointer(), Type: t.Name()}] = v
	}
	// A goroutine of the program may be using what the struct's locks guard. They are all that is taken from it then.
	idle := true
	for _, f := range v.Fields() {
		if lock := lockOf(f); lock != nil && lock.TryLock() {
			defer lock.Unlock()
		} else if lock != nil {
			idle = false
		}
	}
	for field, f := range v.Fields() {
		if !idle && lockOf(f) == nil {
			continue
		}
		if f.CanAddr() { // Or a function in an unexported interface could not be looked at.
			f = reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
		}
		named := where
		if pkg := t.PkgPath(); pkg != "" && pkg != "sync" && !strings.HasPrefix(pkg, "k8s.io/") {
			name, _, _ := strings.Cut(t.String(), "[")
			named = name + "." + field.Name
		}
		// A wrapper takes any reconciler. What holds one of a certain type uses it.
		_, wraps := f.Type().MethodByName("Reconcile")
		wraps = wraps && (f.Kind() == reflect.Interface || field.Anonymous)
		w.value(f, named, own && (f.Kind() != reflect.Pointer && f.Kind() != reflect.Interface || wraps))
	}
}

type tryLocker interface {
	TryLock() bool
	Unlock()
}

func lockOf(f reflect.Value) tryLocker {
	if !f.CanAddr() || !shared[f.Type()] {
		return nil
	}
	lock, _ := reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Interface().(tryLocker)
	return lock
}
