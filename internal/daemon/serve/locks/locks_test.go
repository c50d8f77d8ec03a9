package locks

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/calltest"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

type lockCall = calltest.Call[daemon.LockReply]

// ask starts a request for the test's one lock on behalf of a job, and lets the table handle it.
func ask(t *testing.T, table *Table, job string, request daemon.LockRequest) *lockCall {
	request.Name = "lock"
	request.Holder = cas.Holder{Job: job, PID: 1}
	call := calltest.Start(t.Context(), table.Hold, request)
	synctest.Wait()
	return call
}

// latest returns the last reply that a call has got since the test last looked.
func latest(t *testing.T, call *lockCall) daemon.LockReply {
	t.Helper()
	synctest.Wait()
	if len(call.Replies) == 0 {
		t.Fatal("there is no reply")
	}
	for len(call.Replies) > 1 {
		<-call.Replies
	}
	return <-call.Replies
}

func TestALockPassesOnWhenItsHolderHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		first := ask(t, table, "first", daemon.LockRequest{})
		impatient := ask(t, table, "impatient", daemon.LockRequest{})
		second := ask(t, table, "second", daemon.LockRequest{})
		if reply := latest(t, second); !reply.Waiting || reply.Holder.Job != "first" {
			t.Fatalf("got %+v", reply)
		}

		impatient.HangUp()
		first.HangUp()
		if reply := latest(t, second); reply.Waiting || reply.Overtook {
			t.Errorf("got %+v", reply)
		}
		second.HangUp()
		if len(table.holders) != 0 {
			t.Errorf("the table still holds %v", table.holders)
		}
	})
}

func TestWhichSlotARequestGets(t *testing.T) {
	const waits = -1
	type requests = []daemon.LockRequest
	for name, test := range map[string]struct {
		requests requests
		want     []int
	}{
		"a group shares a slot":      {requests{{Group: "a"}, {Group: "b"}, {Group: "a"}}, []int{0, 1, 0}},
		"a lone holder blocks all":   {requests{{}, {Group: "a"}}, []int{0, waits}},
		"a group blocks a lone one":  {requests{{Group: "a"}, {}}, []int{0, waits}},
		"a limit allows that number": {requests{{Limit: 2}, {Limit: 2}, {Limit: 2}}, []int{0, 1, waits}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := NewTable()
				for i, request := range test.requests {
					reply := latest(t, ask(t, table, "job", request))
					got := reply.Slot
					if reply.Waiting {
						got = waits
					}
					if got != test.want[i] {
						t.Errorf("request %d gets %d, want %d", i, got, test.want[i])
					}
				}
			})
		})
	}
}

func TestAnOptionalLockIsTakenOverOnlyOnceHeartbeatsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		first := ask(t, table, "first", daemon.LockRequest{Optional: true})
		second := ask(t, table, "second", daemon.LockRequest{Optional: true})
		for range 100 {
			time.Sleep(cas.Heartbeat)
			first.Inputs <- daemon.Input{}
		}
		if len(second.Replies) != 1 || !latest(t, second).Waiting {
			t.Fatal("the second job did not just wait while the first was at work")
		}

		time.Sleep(cas.MaxSilence + 2*cas.Heartbeat)
		if reply := latest(t, second); reply.Waiting || !reply.Overtook {
			t.Errorf("got %+v", reply)
		}
	})
}

func TestALockThatIsNotOptionalStaysWithASuspendedHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable()
		ask(t, table, "first", daemon.LockRequest{})
		second := ask(t, table, "second", daemon.LockRequest{})
		time.Sleep(10 * cas.MaxSilence)
		if reply := latest(t, second); !reply.Waiting || !reply.Holder.Suspended {
			t.Errorf("got %+v", reply)
		}
	})
}
