package schedule

import (
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/job"
)

func TestAFailureSkipsOnlyWhatNeedsIt(t *testing.T) {
	s := New([]Node{{Name: "a"}, {Name: "b"}, {Name: "both", Needs: []string{"a", "b"}}, {Name: "last", Needs: []string{"both"}}, {Name: "after-b", Needs: []string{"b"}}})
	var turns []Turn
	for turn, ready := s.Next(); ready; turn, ready = s.Next() {
		turns = append(turns, turn)
		switch {
		case turn.Job == "a":
			s.End(turn.Job, job.Failed)
		case turn.Skip != "":
			s.End(turn.Job, job.Skipped)
		default:
			s.End(turn.Job, job.Passed)
		}
	}
	want := []Turn{{Job: "a"}, {Job: "b"}, {Job: "both", Skip: "it needs a, which failed"}, {Job: "after-b"}, {Job: "last", Skip: "it needs both, which was skipped"}}
	if !slices.Equal(turns, want) {
		t.Errorf("got %v, want %v", turns, want)
	}
}
