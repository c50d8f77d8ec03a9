package main

import (
	"testing"

	"github.com/ingot-ci/ingot/internal/cas"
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
		if !w.keepDone([]job.Outcome{{Name: "deploy", Status: status}}) || w.options.Done["deploy"].Status != job.Passed {
			t.Fatalf("after an attempt in which it was %s, it would run again", status)
		}
	}
}
