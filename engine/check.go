package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// CheckInputs warns of each glob in the jobs' inputs that matches no file, and
// of artifacts that no step receives.
func CheckInputs(jobs []*pipeline.Job, tree *source.Tree) pipeline.Problems {
	var problems pipeline.Problems
	matches := map[string]bool{}
	hasArtifacts := map[string]bool{}
	for _, j := range jobs {
		hasArtifacts[j.Name] = len(j.Artifacts) > 0
		globs := slices.Clone(j.Inputs)
		for _, step := range j.Steps {
			globs = append(globs, step.Inputs...)
		}
		for _, glob := range globs {
			if _, known := matches[glob.Value]; !known {
				matches[glob.Value] = strings.HasPrefix(glob.Value, "!") || tree.Has(glob.Value)
			}
			if !matches[glob.Value] {
				problems = append(problems, pipeline.Problem{
					Pos: glob.Pos, Warning: true, Message: fmt.Sprintf("%q matches no source file", glob.Value),
					Fix: "globs start at the project's root, and do not see what git ignores",
				})
			}
		}
		for _, need := range j.Needs {
			if need.Artifacts && hasArtifacts[need.Job] && len(j.Steps) > 0 && restStep(j) < 0 {
				problems = append(problems, pipeline.Problem{
					Pos:     need.Pos,
					Warning: true,
					Message: fmt.Sprintf("the artifacts of %q never arrive, as every step has inputs", need.Job),
					Fix:     "they come with the first step that has no inputs; or write `artifacts: false` in the need",
				})
			}
		}
	}
	return problems
}
