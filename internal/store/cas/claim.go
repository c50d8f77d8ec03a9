package cas

import (
	"fmt"
	"os"
	"time"
)

const (
	// Heartbeat is how often the holder of a lock shows that it is at work.
	Heartbeat = 500 * time.Millisecond
	// MaxSilence is how long after its last heartbeat a holder counts as suspended.
	MaxSilence = 5 * time.Second
)

// Holder describes the job that holds a lock, for the jobs that wait for the lock.
type Holder struct {
	Run     string `json:"run"`
	Job     string `json:"job"`
	Machine string `json:"machine"`
	PID     int    `json:"pid"`
	// Suspended is true once the holder's heartbeats have stopped, as they do after Ctrl-Z.
	Suspended bool `json:"suspended,omitempty"`
}

// HolderOf describes a job of this process.
func HolderOf(run, job string) Holder {
	machine, _ := os.Hostname()
	return Holder{Run: run, Job: job, Machine: machine, PID: os.Getpid()}
}

// String names the holder so that a user can find its process.
func (h Holder) String() string {
	if h.PID == 0 {
		return "another job"
	}
	process := fmt.Sprint("process ", h.PID)
	if own, _ := os.Hostname(); h.Machine != own {
		process += " on " + h.Machine
	}
	text := fmt.Sprintf("job %s of run %s (%s)", h.Job, h.Run, process)
	if h.Suspended {
		text += ", which is suspended, or whose output is not being read"
	}
	return text
}

// Claim is how a job asks for a lock, in the store or in a daemon.
type Claim struct {
	// Holder describes the job that asks.
	Holder Holder
	// Optional marks a lock that only saves repeating work. If its holder is suspended, the job goes on without it.
	Optional bool
	// Waiting is called when the job has to wait, and again whenever the holder or its state changes. It may be nil.
	Waiting func(Holder)
	// Stalled is called before each heartbeat, and the heartbeat is left out if it returns true. It may be nil.
	Stalled func() bool
}

// Beat calls send at each heartbeat, until stop is called. stop waits for a call of send that is under way.
func (c Claim) Beat(send func()) (stop func()) {
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(Heartbeat):
			}
			if c.Stalled == nil || !c.Stalled() {
				send()
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// Tell calls Waiting, if the claim has one, with the lock's present holder.
func (c Claim) Tell(holder Holder) {
	if c.Waiting != nil {
		c.Waiting(holder)
	}
}
