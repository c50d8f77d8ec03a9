package api

import (
	"slices"
	"strings"
	"sync"
)

// replicas holds the addresses of a server's replicas. The first address is the one in use.
type replicas struct {
	mu  sync.Mutex
	all []string
}

func (r *replicas) current() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.all[0]
}

// skip moves on to the next replica after a request to a URL has failed, unless another failure has done so already.
func (r *replicas) skip(failedURL string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.HasPrefix(failedURL, r.all[0]+"/") {
		r.all = slices.Concat(r.all[1:], r.all[:1])
	}
}

func (r *replicas) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.all, ",")
}
