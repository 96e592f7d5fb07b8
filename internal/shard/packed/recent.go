package packed

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recentBytes bounds what stays decoded in one cache, by its size before compression. It takes about three times that.
const recentBytes = 1 << 20

// recent has what was read lately. When young has half of the bound, it takes the place of old.
type recent struct {
	bound int

	mu         sync.Mutex
	young, old map[*item]decoded
	youngBytes int
}

type decoded struct {
	client.Object
	size int
}

func (r *recent) get(i *item) client.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d, ok := r.old[i]; ok {
		return r.keepLocked(i, d)
	}
	return r.young[i].Object
}

// keep returns the copy that all readers share.
func (r *recent) keep(i *item, d decoded) client.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keepLocked(i, d)
}

func (r *recent) keepLocked(i *item, d decoded) client.Object {
	if first, ok := r.young[i]; ok {
		return first.Object
	}
	if r.youngBytes += d.size; r.young == nil || r.youngBytes > r.bound/2 {
		r.old, r.young, r.youngBytes = r.young, make(map[*item]decoded, len(r.young)), d.size
	}
	r.young[i] = d
	return d.Object
}
