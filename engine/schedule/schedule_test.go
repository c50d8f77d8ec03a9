package schedule

import (
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/job"
)

func TestTurnFollowsTheEndingOfANeed(t *testing.T) {
	const runs = Ending(-1)
	for _, c := range []struct {
		node Node
		// want is indexed by the need's ending.
		want [4]Ending
	}{
		{Node{Needs: []Need{{Job: "a"}}}, [4]Ending{runs, Blocked, Omitted, Blocked}},
		{Node{Needs: []Need{{Job: "a", Optional: true}}}, [4]Ending{runs, Blocked, runs, Blocked}},
		{Node{Needs: []Need{{Job: "a"}}, When: job.WhenFailed}, [4]Ending{Omitted, runs, Omitted, Blocked}},
		{Node{Needs: []Need{{Job: "a"}}, When: job.WhenAlways}, [4]Ending{runs, runs, runs, runs}},
		{
			Node{Needs: []Need{{Job: "a"}}, When: job.WhenAlways, Skip: "if"},
			[4]Ending{Omitted, Blocked, Omitted, Blocked},
		},
	} {
		for ending, want := range c.want {
			s := New([]Node{{Name: "a"}, c.node})
			s.Next()
			if _, early := s.Next(); early {
				t.Fatal("a job has its turn before its need has ended")
			}
			s.End("a", Ending(ending))
			turn, ready := s.Next()
			if turn.Skip == "" {
				turn.Ending = runs
			}
			if !ready || turn.Ending != want {
				t.Errorf("%+v after ending %d: got %+v, want %d", c.node, ending, turn, want)
			}
		}
	}
}

func TestTheLongestPathGoesFirst(t *testing.T) {
	s := New([]Node{
		{Name: "short", Expected: 2}, {Name: "as short", Expected: 2}, {Name: "long", Expected: 5},
		{Name: "leads on", Expected: 1}, {Name: "cached"},
		{Name: "follows", Expected: 9, Needs: []Need{{Job: "leads on"}}},
	})
	var order []string
	for turn, ready := s.Next(); ready; turn, ready = s.Next() {
		order = append(order, turn.Job)
		s.End(turn.Job, Passed)
	}
	if want := []string{"cached", "leads on", "follows", "long", "short", "as short"}; !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
