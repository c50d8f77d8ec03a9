// Package preflight finds what would keep a pipeline's jobs from running, before a run starts. Each function reports
// all problems that it finds, with their positions in the pipeline.
//
// This package is not stable: only pipeline and job keep their exported names.
package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// CheckInputs warns of each glob in the jobs' inputs that matches no file, and of artifacts that no step receives.
func CheckInputs(jobs []*pipeline.Job, tree *source.Tree) pipeline.Problems {
	var problems pipeline.Problems
	// matches remembers the answer for each glob, as the instances of a matrix repeat them.
	matches := map[string]bool{}
	hasArtifacts := map[string]bool{}
	for _, j := range jobs {
		hasArtifacts[j.Name] = len(j.Artifacts) > 0
		problems = append(problems, unmatchedGlobs(j, tree, matches)...)
		problems = append(problems, undeliveredArtifacts(j, hasArtifacts)...)
	}
	return problems
}

func unmatchedGlobs(j *pipeline.Job, tree *source.Tree, matches map[string]bool) pipeline.Problems {
	globs := slices.Clone(j.Inputs)
	for _, step := range j.Steps {
		globs = append(globs, step.Inputs...)
	}

	var problems pipeline.Problems
	for _, glob := range globs {
		if _, known := matches[glob.Value]; !known {
			matches[glob.Value] = strings.HasPrefix(glob.Value, "!") || tree.Has(glob.Value)
		}
		if !matches[glob.Value] {
			problems = append(problems, pipeline.Problem{
				Pos:     glob.Pos,
				Warning: true,
				Message: fmt.Sprintf("%q matches no source file", glob.Value),
				Fix:     "globs start at the project's root, and do not see what git ignores",
			})
		}
	}
	return problems
}

func undeliveredArtifacts(j *pipeline.Job, hasArtifacts map[string]bool) pipeline.Problems {
	if len(j.Steps) == 0 || inspect.ReceivesArtifacts(j) {
		return nil
	}
	var problems pipeline.Problems
	for _, need := range j.Needs {
		if need.Artifacts && hasArtifacts[need.Job] {
			problems = append(problems, pipeline.Problem{
				Pos:     need.Pos,
				Warning: true,
				Message: fmt.Sprintf("the artifacts of %q never arrive, as every step has inputs", need.Job),
				Fix:     "they come with the first step that has no inputs; or write `artifacts: false` in the need",
			})
		}
	}
	return problems
}
