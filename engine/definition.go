package engine

import (
	"context"
	"errors"
	"io"

	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/translate"
)

// WriteLLB writes the steps of all jobs as one definition, for reading. It
// starts no daemon, and tells through Events what is not known before a run.
func WriteLLB(ctx context.Context, options Options, w io.Writer) error {
	r := newRun(ctx, options)
	if err := r.prepare(ctx, r.predictAll); err != nil {
		return err
	}
	var chains []translate.Chain
	for _, j := range r.jobs {
		if described := j.prediction.described; described != nil {
			chains = append(chains, translate.Whole(described.Spec))
		}
		switch p := j.prediction; {
		case p.Fate == Skipped:
		case p.described == nil:
			r.notice("the LLB lacks " + j.Name + ", which is not known until its needs have run")
		case buildOf(j.Job) != nil:
			r.notice("the LLB lacks the layers of " + j.Name + ", which BuildKit's Dockerfile frontend makes")
		case p.Key == "":
			r.notice("the LLB of " + j.Name + " lacks the artifacts that are still to be made")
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
