package api

import (
	"slices"
	"strings"
	"sync"
)

// replicas holds the addresses of a server's replicas. The first is in use.
type replicas struct {
	mu  sync.Mutex
	all []string
}

func (r *replicas) current() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all[0]
}

// pass moves on, unless another request that failed has done so already.
func (r *replicas) pass(failed string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.HasPrefix(failed, r.all[0]+"/") {
		r.all = slices.Concat(r.all[1:], r.all[:1])
	}
}

func (r *replicas) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.all, ",")
}
