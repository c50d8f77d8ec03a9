package engine

import (
	"context"
	"errors"
	"io"

	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/translate"
)

// WriteLLB writes the steps of all jobs as one LLB definition, for people and tools to read. It executes nothing, and
// emits a notice for each part that is not known before a run.
func WriteLLB(ctx context.Context, options Options, backend Backend, w io.Writer) error {
	r := newRun(ctx, options, backend)
	if err := r.prepare(ctx, r.forecastAll); err != nil {
		return err
	}

	var chains []translate.Chain
	for _, j := range r.jobs {
		if spec := j.forecast.spec; spec != nil {
			chains = append(chains, translate.WholeJob(spec.Spec))
		}
		if gap := gapInLLB(j); gap != "" {
			r.notice(gap)
		}
	}
	if len(chains) == 0 {
		return fault.Mistake(errors.New("none of these jobs has LLB"), "")
	}

	definition, err := translate.MarshalAll(ctx, chains)
	if err != nil {
		return err
	}
	return llb.WriteTo(definition, w)
}

// gapInLLB describes the part of a job that is missing from the definition, or returns "".
func gapInLLB(j *jobRun) string {
	switch {
	case j.forecast.Decision == Skipped:
		return ""
	case j.forecast.spec == nil:
		return "the LLB lacks " + j.Name + ", which is not known until its needs have run"
	case inspect.Build(j.Job) != nil:
		return "the LLB lacks the layers of " + j.Name + ", which BuildKit's Dockerfile frontend makes"
	case j.forecast.Key == "":
		return "the LLB of " + j.Name + " lacks the artifacts that are still to be made"
	}
	return ""
}
