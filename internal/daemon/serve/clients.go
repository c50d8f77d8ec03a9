package serve

import (
	"sync"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// clients counts the attached clients, and decides which clients the daemon serves, and when it stops so that another
// build of Ingot can start.
type clients struct {
	// build identifies the daemon's build of Ingot.
	build string

	mu       sync.Mutex
	attached int
	stopping bool
}

// admit decides on a client. If the reply accepts the client, the caller must call leave when the client has gone.
// Of the reply's status, admit fills in only the number of other clients.
//
// A client of the daemon's own home must be of the daemon's build, and a remote client must speak its protocol. An
// idle daemon stops for a client of its own home that is of another build, so that the client can start its own.
func (c *clients) admit(request daemon.AttachRequest) daemon.AttachReply {
	c.mu.Lock()
	defer c.mu.Unlock()
	isCompatible := request.Build == c.build || request.Protocol == daemon.Protocol
	reply := daemon.AttachReply{Accepted: isCompatible && !c.stopping, Status: daemon.Status{Clients: c.attached}}
	switch {
	case reply.Accepted:
		c.attached++
	case c.attached == 0 && !isRemote(request):
		c.stopping = true
	}
	reply.Stopping = c.stopping
	return reply
}

// isRemote reports whether a request comes from a client of another home.
func isRemote(request daemon.AttachRequest) bool {
	return request.Protocol != 0
}

func (c *clients) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attached--
}

func (c *clients) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attached
}

// refuseAll makes admit turn away every client from now on.
func (c *clients) refuseAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopping = true
}
