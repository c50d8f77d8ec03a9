package steps

import (
	"context"
	"sync"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// maxApproved bounds the memory for a job that connects to very many hosts. Further hosts are asked about each time.
const maxApproved = 4096

// approvals asks the client of a network before the job reaches a host. That lets the client record a possible side
// effect before it happens. It is safe for concurrent use.
type approvals struct {
	call daemon.Call[daemon.NetworkReply]
	// answers gets a value for each approval, and is closed when the client has hung up.
	answers chan struct{}
	// asking lets one question be open at a time.
	asking sync.Mutex

	mu       sync.Mutex
	approved map[job.Host]bool
}

func newApprovals(call daemon.Call[daemon.NetworkReply]) *approvals {
	return &approvals{call: call, answers: make(chan struct{}, 1), approved: map[job.Host]bool{}}
}

// receiveUntilHangUp takes the client's answers, and returns when the client has hung up.
func (a *approvals) receiveUntilHangUp() {
	defer close(a.answers)
	for {
		if _, err := a.call.NextInput(); err != nil {
			return
		}
		select {
		case a.answers <- struct{}{}:
		default:
		}
	}
}

// await reports whether the client approves of a host. It is false if the client hangs up without an answer.
func (a *approvals) await(ctx context.Context, host job.Host) bool {
	if a.isApproved(host) {
		return true
	}
	a.asking.Lock()
	defer a.asking.Unlock()
	// The question that has just been answered may have been about the same host.
	if a.isApproved(host) {
		return true
	}

	if err := a.call.Send(daemon.NetworkReply{Asks: host}); err != nil {
		return false
	}
	select {
	case _, isAnswered := <-a.answers:
		if isAnswered {
			a.remember(host)
		}
		return isAnswered
	case <-ctx.Done():
		return false
	}
}

func (a *approvals) isApproved(host job.Host) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.approved[host]
}

func (a *approvals) remember(host job.Host) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.approved) < maxApproved {
		a.approved[host] = true
	}
}

// expire has each host asked about again.
func (a *approvals) expire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.approved)
}
