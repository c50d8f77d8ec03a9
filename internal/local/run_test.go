package local

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func TestParallelJobs(t *testing.T) {
	here := home.Host{Address: hosts.Local}
	lab := home.Host{Address: "ssh://lab"}
	byDefault := home.Config{Parallel: 4}
	bySetting := home.Config{Parallel: 2, ParallelSet: true}
	for name, test := range map[string]struct {
		asked  int
		config home.Config
		chosen []home.Host
		want   int
	}{
		"the flag wins":                    {7, bySetting, []home.Host{lab}, 7},
		"this machine alone":               {0, byDefault, []home.Host{here}, 4},
		"the default bounds no other host": {0, byDefault, []home.Host{lab}, math.MaxInt},
		"a setting bounds other hosts":     {0, bySetting, []home.Host{lab}, 2},
		"a setting is this machine's own":  {0, bySetting, []home.Host{here, lab}, math.MaxInt},
	} {
		if got := parallelJobs(test.asked, test.config, test.chosen); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestOnlyARunWithoutFailuresPasses(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	lost := errors.New("the daemon is gone")
	for name, test := range map[string]struct {
		ctx     context.Context
		outcome job.Outcome
		err     error
		status  job.Status
		verdict error
	}{
		"passed":      {t.Context(), job.Outcome{Status: job.Passed}, nil, job.Passed, nil},
		"allowed":     {t.Context(), job.Outcome{Status: job.Failed, Allowed: true}, nil, job.Passed, nil},
		"failed":      {t.Context(), job.Outcome{Status: job.Failed}, nil, job.Failed, ErrFailed},
		"lost":        {t.Context(), job.Outcome{Status: job.Passed}, lost, job.Lost, lost},
		"interrupted": {canceled, job.Outcome{Status: job.Passed}, nil, job.Canceled, ErrCanceled},
	} {
		record := history.Record{Jobs: []job.Outcome{test.outcome}}
		verdict := setStatus(test.ctx, &record, test.err)
		if record.Status != test.status || !errors.Is(verdict, test.verdict) {
			t.Errorf("%s: got %s and %v", name, record.Status, verdict)
		}
	}
}

func TestSecretsComeFromFilesAndVariables(t *testing.T) {
	file := filepath.Join(t.TempDir(), ".env")
	if err := os.WriteFile(file, []byte("KEPT=file\nREPLACED=file\nWORKERS=1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KEPT", "")
	t.Setenv("REPLACED", "variable")
	t.Setenv("WITHHELD", "")
	given := readSecrets(SecretSources{Files: []string{file}, Variables: []string{"KEPT", "REPLACED", "WITHHELD"}})

	wanted := []pipeline.Secret{{Name: "KEPT"}, {Name: "REPLACED"}, {Name: "WITHHELD"}}
	jobs := []*pipeline.Job{{Steps: []pipeline.Step{{Secrets: wanted}}}}
	want := map[string]string{"KEPT": "file", "REPLACED": "variable"}
	if got := given.declared(jobs); given.err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, given.err)
	}
	missing := given.missing(jobs)
	if len(missing) != 1 || missing[0].Message != "the secret WITHHELD is empty or not exported" {
		t.Errorf("the problems are %v", missing)
	}
}

func TestAWatchIgnoresWhatNoJobReads(t *testing.T) {
	narrow := &pipeline.Job{Inputs: []pipeline.Text{{Value: "src"}}, Steps: []pipeline.Step{{}}}
	matters := readBy([]*pipeline.Job{narrow})
	for path, want := range map[string]bool{"src/main.go": true, "ci/jobs.yml": true, "README.md": false} {
		if matters(path) != want {
			t.Errorf("%s matters: %t", path, !want)
		}
	}

	wide := &pipeline.Job{Steps: []pipeline.Step{{}}}
	if !readBy([]*pipeline.Job{narrow, wide})("README.md") {
		t.Error("a job without inputs does not read every file")
	}
}
