package hosts

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/platforms"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// testHost returns a host that is up, has two slots, and runs the platforms, of which the first is native.
func testHost(t *testing.T, name string, platformNames ...string) *Host {
	host := &Host{Host: home.Host{Name: name, Slots: 2}, Client: &daemon.Client{}}
	for _, platform := range platformNames {
		host.Platforms = append(host.Platforms, platforms.MustParse(platform))
	}
	host.life, host.endLife = context.WithCancelCause(t.Context())
	return host
}

func TestWhichHostAJobGets(t *testing.T) {
	emulating := testHost(t, "emulating", "linux/arm64", "linux/amd64")
	gpu := testHost(t, "gpu", "linux/amd64")
	gpu.Capabilities = []string{"gpu"}
	plain := testHost(t, "plain", "linux/amd64")
	warm := testHost(t, "warm", "linux/amd64")
	pool := &Pool{Hosts: []*Host{emulating, gpu, plain, warm}}

	request := Request{Requirements: Requirements{Platform: "linux/amd64"}, LastHost: "warm"}
	var got []string
	for range 7 {
		lease, err := pool.Acquire(t.Context(), request)
		must(t, err)
		got = append(got, lease.Name)
	}
	want := []string{"warm", "warm", "plain", "gpu", "plain", "gpu", "emulating"}
	if !slices.Equal(got, want) {
		t.Errorf("the jobs got %q, want %q", got, want)
	}
}

func TestTheJobWithTheMostWorkAheadGoesFirst(t *testing.T) {
	host := testHost(t, "full", "linux/amd64")
	host.busy = host.Slots
	short := &waiter{Request: Request{CriticalPath: time.Second}, assigned: make(chan *Host, 1)}
	long := &waiter{Request: Request{CriticalPath: time.Hour}, assigned: make(chan *Host, 1)}
	pool := &Pool{Hosts: []*Host{host}, waiters: []*waiter{short, long}}

	pool.releaseSlot(host)
	if len(long.assigned) != 1 || len(short.assigned) != 0 {
		t.Fatal("the free slot did not go to the longer chain of jobs")
	}

	host.endLife(daemon.ErrGone)
	pool.assignSlots()
	if <-short.assigned != nil {
		t.Error("a job has got a slot on a host that is lost")
	}
}

func TestAJobThatFitsNoHostIsAMistakeUnlessOneIsDown(t *testing.T) {
	host := testHost(t, "lab", "linux/amd64")
	pool := &Pool{Hosts: []*Host{host}}
	err := pool.Check(Requirements{Job: "train", Capabilities: []string{"gpu"}})
	if !fault.IsMistake(err) || !strings.Contains(err.Error(), "lab lacks gpu") {
		t.Errorf("got %v", err)
	}

	host.endLife(daemon.ErrGone)
	err = pool.Check(Requirements{Job: "test"})
	if fault.IsMistake(err) || !strings.Contains(err.Error(), "lab has stopped answering") {
		t.Errorf("got %v", err)
	}
}
