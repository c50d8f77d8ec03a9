package jobspec_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing/fstest"

	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/pipeline"
)

// This example builds the Spec of a job that comes from no pipeline file, without a run.
func ExampleBuilder_Build() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	tree, imageStore := newProject(ctx, dir)

	planned := &pipeline.Job{
		Name: "test",
		Env:  []pipeline.Variable{{Name: "CC", Value: "clang"}},
		Steps: []pipeline.Step{{
			Run:     "make test",
			Image:   pipeline.Image{Ref: "toolchain:1"},
			Secrets: []pipeline.Secret{{Name: "LICENCE", Env: "LICENCE"}},
		}},
	}
	// The job does not have `git: true`, so it needs no history.
	files, err := inputs.Select(ctx, tree, planned, nil)
	check(err)

	builder := &jobspec.Builder{
		Images:   &jobspec.ImageSet{Store: imageStore, Tags: imageStore, Lock: &images.Lock{}},
		Secrets:  jobspec.GivenSecrets{"LICENCE": "the value is in no Spec"},
		Platform: images.HostPlatform(),
	}
	spec, err := builder.Build(ctx, planned, &files, jobspec.NoNeeds{})
	check(err)

	step := spec.Steps[0]
	fmt.Println(step.Run, "with", step.Env["CC"], "and the secret", step.Secrets[0].Name)
	fmt.Println("has source files:", step.Source != "")
	fmt.Println("has its image's digest:", step.Image == spec.Images[0].Digest)
	// Output:
	// make test with clang and the secret LICENCE
	// has source files: true
	// has its image's digest: true
}

// newProject makes a source tree in a folder, and a store that has the image toolchain:1.
func newProject(ctx context.Context, dir string) (*source.Tree, *images.Store) {
	check(os.CopyFS(dir, fstest.MapFS{"source/Makefile": {}, "toolchain/bin/make": {}}))
	tree, err := source.List(ctx, source.Options{Root: dir + "/source", Unfiltered: true})
	check(err)

	blobs, err := cas.Open(dir + "/store")
	check(err)
	store, err := images.New(images.Options{Blobs: blobs, Offline: true})
	check(err)
	ref, err := images.ParseRef("toolchain:1")
	check(err)
	_, err = store.Import(ctx, images.Import{Ref: ref, Path: dir + "/toolchain"})
	check(err)
	return tree, store
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
