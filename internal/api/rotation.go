package api

import (
	"slices"
	"strings"
	"sync"
)

// rotation is the addresses of a server's replicas. The first is in use.
type rotation struct {
	mu  sync.Mutex
	all []string
}

func (r *rotation) current() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all[0]
}

// pass moves on, unless another request that failed has done so already.
func (r *rotation) pass(failed string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.HasPrefix(failed, r.all[0]+"/") {
		r.all = slices.Concat(r.all[1:], r.all[:1])
	}
}

func (r *rotation) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.all, ",")
}
