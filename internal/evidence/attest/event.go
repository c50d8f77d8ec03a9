package attest

import (
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/pipeline"
)

// DescribeEvent returns the event of a run as statements record it.
func DescribeEvent(event pipeline.Event) evidence.Event {
	return evidence.Event{
		Name:       event.Name,
		Schedule:   event.Schedule,
		Number:     event.Number,
		Fork:       event.Fork,
		Base:       event.Base,
		BaseCommit: event.BaseSHA,
	}
}

// PipelineEvent returns a recorded event as a pipeline's expressions read it. It undoes DescribeEvent.
func PipelineEvent(event evidence.Event) pipeline.Event {
	return pipeline.Event{
		Name:     event.Name,
		Schedule: event.Schedule,
		Number:   event.Number,
		Fork:     event.Fork,
		Base:     event.Base,
		BaseSHA:  event.BaseCommit,
	}
}
