package schedule

import (
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/job"
)

func TestAJobRunsOrIsSkippedByTheEndingOfItsNeed(t *testing.T) {
	const runs = Ending(-1)
	required := []Need{{Job: "a"}}
	optional := []Need{{Job: "a", Optional: true}}
	cases := []struct {
		node Node
		// want is indexed by the need's ending. It holds runs, or the ending of the skipped job.
		want [4]Ending
	}{
		{Node{Needs: required}, [4]Ending{runs, Blocked, Omitted, Blocked}},
		{Node{Needs: optional}, [4]Ending{runs, Blocked, runs, Blocked}},
		{Node{Needs: required, When: job.WhenFailed}, [4]Ending{Omitted, runs, Omitted, Blocked}},
		{Node{Needs: required, When: job.WhenAlways}, [4]Ending{runs, runs, runs, runs}},
		{Node{Needs: required, When: job.WhenAlways, Skip: "if"}, [4]Ending{Omitted, Blocked, Omitted, Blocked}},
	}
	for _, c := range cases {
		for ending, want := range c.want {
			s := New([]Node{{Name: "a"}, c.node})
			s.Next()
			if _, ok := s.Next(); ok {
				t.Fatal("a job is ready before its need has ended")
			}

			s.End("a", Ending(ending))
			ready, ok := s.Next()
			if ready.Skip == "" {
				ready.Ending = runs
			}
			if !ok || ready.Ending != want {
				t.Errorf("%+v after ending %d: got %+v, want %d", c.node, ending, ready, want)
			}
		}
	}
}

func TestTheLongestPathGoesFirst(t *testing.T) {
	s := New([]Node{
		{Name: "short", Expected: 2},
		{Name: "as short", Expected: 2},
		{Name: "long", Expected: 5},
		{Name: "leads on", Expected: 1},
		{Name: "cached"},
		{Name: "follows", Expected: 9, Needs: []Need{{Job: "leads on"}}},
	})
	var order []string
	for {
		ready, ok := s.Next()
		if !ok {
			break
		}
		order = append(order, ready.Job)
		s.End(ready.Job, Passed)
	}

	want := []string{"cached", "leads on", "follows", "long", "short", "as short"}
	if !slices.Equal(order, want) {
		t.Errorf("got %q, want %q", order, want)
	}
}
