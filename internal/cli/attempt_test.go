package cli

import (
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
	w := &work{state: &state{blobs: blobs}}
	w.options.Jobs = []*pipeline.Job{{Name: "deploy"}}
	for _, status := range []job.Status{job.Passed, job.Skipped} {
		if !w.keepDone([]job.Outcome{{Name: "deploy", Status: status}}) ||
			w.options.Done["deploy"].Status != job.Passed {
			t.Fatalf("after an attempt in which it was %s, it would run again", status)
		}
	}
}

func TestALostJobIsNotRepeatedOnceAStepHasConnected(t *testing.T) {
	lost := job.Outcome{Name: "deploy", Status: job.Lost}
	lost.Result.Steps = []job.StepResult{{Status: job.Passed, Reached: []job.Host{"deploy.example.com"}}}
	w := &work{}
	w.options.Jobs = []*pipeline.Job{{Name: "deploy", Steps: []pipeline.Step{{}}}}
	if w.keepDone([]job.Outcome{lost}) {
		t.Error("it would deploy again")
	}
	w.options.Jobs[0].Steps[0].Reuse.Vouched = true
	if !w.keepDone([]job.Outcome{lost}) {
		t.Error("a download keeps the run from starting again")
	}
}
