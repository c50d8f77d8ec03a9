package translate

import (
	"context"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/client/llb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// Whole returns a job's filesystem if all its steps pass. An execution is named
// by its step's key, a volume by its cache and an archive by its files, where a
// run has other names.
func Whole(spec *job.Spec) Chain {
	settings := Settings{CacheIDs: map[string]string{}, Archives: map[digest.Digest]archive.Files{}}
	for _, step := range spec.Steps {
		for _, files := range append(step.Extras(), step.Source) {
			settings.Archives[files] = archive.Files{Base: files}
		}
	}
	for _, cache := range spec.Sandbox.Caches {
		settings.CacheIDs[cache.Name] = cache.Name
	}
	chain := Start(spec)
	for i := range spec.Steps {
		settings.Execution = job.Execution(spec.StepKey(i, settings.Execution))
		if step := &spec.Steps[i]; step.Skip || step.When == job.WhenFailed || step.Build != nil {
			chain = chain.AddFiles(step, settings)
		} else {
			chain = chain.Run(step, settings)
		}
	}
	return chain
}

// MarshalAll returns one definition that holds several chains, under a merge.
func MarshalAll(ctx context.Context, chains []Chain) (*llb.Definition, error) {
	if len(chains) == 1 {
		return chains[0].Marshal(ctx)
	}
	// Each has a platform of its own.
	states := make([]llb.State, len(chains))
	for i, chain := range chains {
		definition, err := chain.Marshal(ctx)
		if err != nil {
			return nil, err
		}
		op, err := llb.NewDefinitionOp(definition.ToPB())
		if err != nil {
			return nil, err
		}
		states[i] = llb.NewState(op)
	}
	return llb.Merge(states).Marshal(ctx, llb.Platform(platforms.DefaultSpec()))
}
