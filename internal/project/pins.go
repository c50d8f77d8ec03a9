package project

import (
	"fmt"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/pipeline"
)

// Tagged returns the references of the jobs that a lock has to pin, each with
// the first place that names it. Those with a digest are pinned already.
func Tagged(jobs []*pipeline.Job) map[images.Ref]pipeline.Position {
	refs := map[images.Ref]pipeline.Position{}
	seen := map[string]bool{}
	for _, j := range jobs {
		if seen[j.Image.Value] {
			continue
		}
		seen[j.Image.Value] = true
		// A reference that does not parse is among the pipeline's problems.
		ref, err := images.ParseRef(j.Image.Value)
		if _, known := refs[ref]; err == nil && ref.Digest() == "" && !known {
			refs[ref] = j.Image.Pos
		}
	}
	return refs
}

// Unpinned returns a problem for each image of the jobs that the lock lacks.
func (p Project) Unpinned(jobs []*pipeline.Job, lock *images.Lock) pipeline.Problems {
	var problems pipeline.Problems
	for ref, pos := range Tagged(jobs) {
		if _, pinned := lock.Images[ref]; !pinned {
			problems = append(problems, pipeline.Problem{Pos: pos, Message: fmt.Sprintf("%s is not in %s", ref, p.LockName()), Fix: "run `ingot lock`, and commit the file"})
		}
	}
	return problems
}
