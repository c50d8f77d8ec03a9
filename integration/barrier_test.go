package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// stepBarrier holds steps until the test calls open, so that overlaps do not depend on timing. It is an HTTP server
// that does not answer before then.
type stepBarrier struct {
	server   *httptest.Server
	arrivals chan struct{}
	opened   chan struct{}
	open     func()
}

// newBarrier starts a closed barrier on the host's loopback, and lets the environment's steps reach it.
func newBarrier(env *testEnv) *stepBarrier {
	t := env.t
	env.vars = append(env.vars, "INGOT_HOST_LOOPBACK=true")
	barrier := &stepBarrier{arrivals: make(chan struct{}, 100), opened: make(chan struct{})}
	barrier.open = sync.OnceFunc(func() { close(barrier.opened) })
	barrier.server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		barrier.arrivals <- struct{}{}
		<-barrier.opened
	}))
	t.Cleanup(barrier.server.Close)
	t.Cleanup(barrier.open)
	return barrier
}

// command returns a shell command that waits at the barrier.
func (g *stepBarrier) command() string {
	return fmt.Sprintf("wget -qO- http://host.ingot.internal:%d/", g.server.Listener.Addr().(*net.TCPAddr).Port)
}

// awaitArrivals waits until count steps have come to the barrier, in all.
func (g *stepBarrier) awaitArrivals(t testing.TB, count int) {
	t.Helper()
	eventually(t, func() error {
		if len(g.arrivals) < count {
			return fmt.Errorf("%d steps are at the gate, want %d", len(g.arrivals), count)
		}
		return nil
	})
}
