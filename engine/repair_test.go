package engine

import (
	"errors"
	"testing"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func TestADeploymentStandsThroughAnAttemptThatStopsBeforeIt(t *testing.T) {
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	repair := Repair{Jobs: []*pipeline.Job{{Name: "deploy"}}, Blobs: blobs}

	var earlier map[string]job.Outcome
	for _, status := range []job.Status{job.Passed, job.Skipped} {
		done, safe := repair.keep(earlier, []job.Outcome{{Name: "deploy", Status: status}})
		if !safe || done["deploy"].Status != job.Passed {
			t.Fatalf("after an attempt in which it was %s, it would run again", status)
		}
		earlier = done
	}
}

func TestALostJobIsNotRepeatedOnceAStepHasConnected(t *testing.T) {
	lost := job.Outcome{Name: "deploy", Status: job.Lost}
	lost.Result.Steps = []job.StepResult{{Status: job.Passed, Reached: []job.Host{"deploy.example.com"}}}
	repair := Repair{Jobs: []*pipeline.Job{{Name: "deploy", Steps: []pipeline.Step{{}}}}}
	if _, safe := repair.keep(nil, []job.Outcome{lost}); safe {
		t.Error("it would deploy again")
	}

	repair.Jobs[0].Steps[0].Reuse.Vouched = true
	if _, safe := repair.keep(nil, []job.Outcome{lost}); !safe {
		t.Error("a download keeps the run from starting again")
	}
}

func TestOnlyTheLossOfABlobStartsARunAgain(t *testing.T) {
	for failure, want := range map[error]int{cas.ErrDamaged: 1 + maxRepairs, errors.New("no daemon"): 1, nil: 1} {
		var attempts, notices int
		repair := Repair{Notice: func(string) { notices++ }}
		_, err := repair.Run(func(map[string]job.Outcome) ([]job.Outcome, error) {
			attempts++
			return nil, failure
		})
		if !errors.Is(err, failure) || attempts != want || notices != want-1 {
			t.Errorf("%v: got %v after %d attempts and %d notices, want %d attempts",
				failure, err, attempts, notices, want)
		}
	}
}
