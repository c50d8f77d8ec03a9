package translate

import (
	"context"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/client/llb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// WholeJob returns a job's filesystem as it is if all its steps pass, for showing the job's LLB without running it. In
// place of the names that only a run knows, an execution is named by its step's key, a volume by its cache mount,
// and an archive by the digest of its files.
func WholeJob(spec *job.Spec) Chain {
	settings := Settings{Volumes: map[string]string{}, Archives: map[digest.Digest]archive.Files{}}
	for _, step := range spec.Steps {
		for _, files := range append(step.Extras(), step.Source) {
			settings.Archives[files] = archive.Files{Base: files}
		}
	}
	for _, cache := range spec.Sandbox.Caches {
		settings.Volumes[cache.Name] = cache.Name
	}

	chain := Start(spec)
	for i := range spec.Steps {
		step := &spec.Steps[i]
		settings.Execution = job.Execution(spec.StepKey(i, settings.Execution))
		runsScript := !step.Skip && step.When != job.WhenFailed && step.Build == nil
		if runsScript {
			chain = chain.Run(step, settings)
		} else {
			chain = chain.AddFiles(step, settings)
		}
	}
	return chain
}

// MarshalAll returns one definition that holds several chains, as the inputs of a merge.
func MarshalAll(ctx context.Context, chains []Chain) (*llb.Definition, error) {
	if len(chains) == 1 {
		return chains[0].Marshal(ctx)
	}
	// Each chain is marshalled by itself first, as each has a platform of its own.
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
