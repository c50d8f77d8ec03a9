package reproduce

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
)

func TestTheOutputsThatAnImageReplacesAreNotCompared(t *testing.T) {
	original := &evidence.Job{}
	rebuilt := job.Outcome{Status: job.Passed, Result: job.Result{Image: &job.Image{}}}
	original.Image = digest.FromString("image")
	rebuilt.Result.Image.Root.Digest = digest.FromString("image")
	original.Outputs = map[string]string{"ref": "main", "version": "1"}
	rebuilt.Result.Outputs = map[string]string{
		"ref":     "localhost/built@" + original.Image.String(),
		"digest":  original.Image.String(),
		"version": "2",
	}

	differences, err := Compare(nil, original, rebuilt)
	if err != nil || len(differences) != 1 || differences[0].How != `its output version was "1", and is "2"` {
		t.Errorf("Compare gives %q, %v", differences, err)
	}
}
