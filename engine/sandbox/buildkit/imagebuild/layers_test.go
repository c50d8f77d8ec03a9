package imagebuild

import (
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// newBuilder returns the Builder for the second step of a job. The first step is a script.
func newBuilder(t *testing.T) *Builder {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	j := &sandbox.Job{
		Spec:    &job.Spec{Name: "image", Steps: []job.Step{{}, {Build: &job.Build{}}}},
		Cache:   cache.New(store, cache.Namespace{Project: "project"}),
		Secrets: map[string]string{"TOKEN": "first value"},
	}
	return &Builder{Client: solve.Client{Job: j}, Index: 1, Skipped: map[int]bool{}}
}

func mustChooseLayers(t *testing.T, b *Builder) *layerCache {
	t.Helper()
	layers, err := b.chooseLayers()
	if err != nil {
		t.Fatal(err)
	}
	return layers
}

func TestWhichBuildsReuseLayers(t *testing.T) {
	token := []job.Secret{{Name: "TOKEN"}}
	deploy := job.Step{Secrets: token, AlwaysRuns: "it deploys"}
	for name, c := range map[string]struct {
		script, build            job.Step
		skipsScript, hasServices bool
		wantReuse, wantMark      bool
	}{
		"a plain build":               {wantReuse: true},
		"a secret of its own":         {build: job.Step{Secrets: token}, wantReuse: true, wantMark: true},
		"a secret of an earlier step": {script: job.Step{Secrets: token}, wantReuse: true, wantMark: true},
		"a secret for one run":        {script: deploy, wantMark: true},
		"that of a skipped step":      {script: deploy, skipsScript: true, wantReuse: true},
		"side effects":                {build: job.Step{AlwaysRuns: "it deploys"}},
		"services":                    {hasServices: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBuilder(t)
			c.build.Build = &job.Build{}
			b.Client.Job.Spec.Steps = []job.Step{c.script, c.build}
			b.Skipped[0] = c.skipsScript
			b.HasServices = c.hasServices

			first := mustChooseLayers(t, b)
			second := mustChooseLayers(t, b)
			if reuses := first.Name == second.Name; reuses != c.wantReuse || first.reusable() != c.wantReuse {
				t.Errorf("the generations are %+v and %+v", first, second)
			}
			if isMarked := first.mark != ""; isMarked != c.wantMark {
				t.Errorf("the mark is %q", first.mark)
			}
		})
	}
}

func TestAnotherValueOfASecretStartsAGeneration(t *testing.T) {
	b := newBuilder(t)
	b.step().Secrets = []job.Secret{{Name: "TOKEN"}}
	before := mustChooseLayers(t, b)
	b.Client.Job.Secrets["TOKEN"] = "second value"
	if mustChooseLayers(t, b).Name == before.Name {
		t.Error("the layers are reused")
	}
}

func TestNoLayerOfARefusedImageComesBack(t *testing.T) {
	b := newBuilder(t)
	layers := mustChooseLayers(t, b)
	refuse := func(*job.Image) (*job.Failure, error) { return &job.Failure{Message: "it holds a secret"}, nil }
	built, err := inspect(&job.Image{}, sandbox.Build{Inspect: refuse}, layers)
	if err != nil || built.Image != nil || built.Failure == nil {
		t.Fatalf("got %+v, %v", built, err)
	}
	if layers.reusable() || mustChooseLayers(t, b).Name == layers.Name {
		t.Error("the layers are reused")
	}
}
