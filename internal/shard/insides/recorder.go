package insides

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// StartBroadcasters starts the goroutines that a manager would start at its first event, and records none. Nobody
// else may have the manager yet.
func StartBroadcasters(mgr manager.Manager) (err error) {
	recorder := mgr.GetEventRecorderFor("ringshard") //nolint:staticcheck // Its type is the same in every supported version.
	provider := reflect.ValueOf(recorder).Elem().FieldByName("prov")
	if !is(provider, "pkg/internal/recorder", "Provider") {
		return errVersion
	}
	if stopped := field[bool](provider, "stopped", &err); err == nil {
		*stopped = true
		recorder.Event(nil, "", "", "")
		*stopped = false
	}
	return err
}
