package translate

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

func sampleSpec() *job.Spec {
	env := map[string]string{}
	for i := range 20 {
		env[fmt.Sprint("V", i)] = "%s"
	}
	return &job.Spec{
		Name:    "build",
		Sandbox: job.Sandbox{Platform: "linux/arm64", Caches: []job.Cache{{Name: "go", Path: "/go"}}},
		Steps: []job.Step{
			{Image: digest.FromString("image"), Run: "one", Source: "set", Env: env, Workdir: "/workspace"},
			{
				Image:      digest.FromString("other"),
				Run:        "two",
				User:       "app",
				Workdir:    "/workspace",
				AlwaysRuns: "yes",
				Secrets:    []job.Secret{{Name: "A", Env: "A", File: "/a"}},
			},
		},
	}
}

// lower returns the ops of a job's steps in a fixed order. The last op names the result.
func lower(t *testing.T, spec *job.Spec, execution job.Execution) [][]byte {
	chain := Start(spec)
	for i := range spec.Steps {
		chain = chain.Run(&spec.Steps[i], Settings{
			Execution:    execution,
			Unrepeatable: i > 0,
			Archives:     map[digest.Digest]archive.Files{"set": {Base: digest.FromString("archive")}},
			Volumes:      map[string]string{"go": "id"},
		})
	}
	definition, err := chain.Marshal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return definition.Def
}

func TestTranslationIsDeterministic(t *testing.T) {
	first := lower(t, sampleSpec(), "x")
	if !slices.EqualFunc(first, lower(t, sampleSpec(), "x"), bytes.Equal) {
		t.Error("two translations differ")
	}
	if slices.EqualFunc(first, lower(t, sampleSpec(), "y"), bytes.Equal) {
		t.Error("two executions are the same to BuildKit")
	}
	slower := sampleSpec()
	slower.Timeout = 1
	slower.Steps[0].Timeout = 1
	if !slices.EqualFunc(first, lower(t, slower, "x"), bytes.Equal) {
		t.Error("a time-out reaches BuildKit's key")
	}
}

func TestEachStepHasOneOutputAndItsCall(t *testing.T) {
	var calls []stepcall.Call
	for _, data := range lower(t, sampleSpec(), "x") {
		var op pb.Op
		if err := op.UnmarshalVT(data); err != nil {
			t.Fatal(err)
		}
		exec := op.GetExec()
		if exec == nil {
			continue
		}
		outputs := slices.DeleteFunc(slices.Clone(exec.Mounts), func(mount *pb.Mount) bool {
			return mount.Output == int64(pb.SkipOutput) || mount.MountType != pb.MountType_BIND
		})
		if len(outputs) != 1 || op.Platform.Architecture != "arm64" {
			t.Errorf("%q has %d outputs on %s", exec.Meta.Args, len(outputs), op.Platform.Architecture)
		}
		call, isStep := stepcall.Parse(exec.Meta.Args)
		if !isStep {
			continue
		}
		calls = append(calls, call)
		described, _ := stepcall.ParseDescription("mount / from exec " + strings.Join(exec.Meta.Args, " "))
		if described != call {
			t.Errorf("its snapshot is described as %v, not %v", described, call)
		}
	}
	want := []stepcall.Call{{Execution: "x"}, {Execution: "x", Unrepeatable: true}}
	if !slices.Equal(calls, want) {
		t.Errorf("the calls are %v, want %v", calls, want)
	}
}
