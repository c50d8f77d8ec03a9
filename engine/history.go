package engine

import (
	"context"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/pipeline"
)

// History is a .git folder, and how the source stands to its commit.
type History interface {
	// Digest identifies all that a job can see of the folder.
	Digest() digest.Digest
	// Pack writes the folder as a tar archive.
	Pack(ctx context.Context, w io.Writer) error
	// Uncommitted returns the tracked files and submodules that differ from the commit.
	Uncommitted() []string
	// InSubfolder is true where the project's root is not that of the repository.
	InSubfolder() bool
}

// gitIndex is the .git/index that arrives with a step's files. Its digest is empty if none does.
type gitIndex struct {
	view   *gitrepo.View
	digest digest.Digest
}

// gitIndexes returns an index for each step that changes what git is to expect in the workspace.
// With the commit's own index, every file that inputs leave out would look deleted.
func gitIndexes(tree *source.Tree, j *pipeline.Job, files jobFiles) []gitIndex {
	indexes := make([]gitIndex, len(j.Steps))
	// No path of the commit is then a path of the workspace. If git skipped them all, it would miss every edit.
	if files.history == nil || files.history.InSubfolder() {
		return indexes
	}
	var present source.Set
	var previous *gitrepo.View
	for i := range j.Steps {
		present = present.Union(files.steps[i].files)
		view := &gitrepo.View{History: files.history.Digest(), First: i == 0, Present: tree.PathsOf(present)}
		isAskedFor := askedForBy(j, i)
		for _, name := range files.history.Uncommitted() {
			_, isPresent := slices.BinarySearch(view.Present, name)
			if isPresent || isAskedFor(name) && !tree.Exists(name) {
				view.Edited = append(view.Edited, name)
			} else {
				view.EditedElsewhere = true
			}
		}
		slices.Sort(view.Edited)
		// A new index undoes what earlier steps have staged, so there is none without need.
		if previous == nil || len(view.Present) > len(previous.Present) || len(view.Edited) > len(previous.Edited) {
			indexes[i] = gitIndex{view: view, digest: view.Digest()}
		}
		previous = view
		if j.Steps[i].Inputs == nil {
			break
		}
	}
	return indexes
}

// askedForBy returns a test for the paths that the steps up to an index would get, if the source had them.
func askedForBy(j *pipeline.Job, index int) func(path string) bool {
	jobGlobs := glob.Compile(values(j.Inputs))
	hasRest := j.Steps[index].Inputs == nil
	steps := j.Steps[:index+1]
	if hasRest {
		steps = j.Steps
	}
	var stepGlobs []glob.List
	for _, step := range steps {
		stepGlobs = append(stepGlobs, glob.Compile(values(step.Inputs)))
	}
	return func(path string) bool {
		if hasRest && (j.Inputs == nil || jobGlobs.Match(path)) {
			return true
		}
		matches := func(globs glob.List) bool { return globs.Match(path) }
		return slices.ContainsFunc(stepGlobs, matches) && !jobGlobs.Excludes(path)
	}
}
