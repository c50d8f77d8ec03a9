package inputs

import (
	"context"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/pipeline"
)

// History is the .git folder that a job with `git: true` gets, and how the source differs from the folder's commit.
type History interface {
	// Digest identifies all that a job can see of the folder.
	Digest() digest.Digest
	// Pack writes the folder as a tar archive.
	Pack(ctx context.Context, w io.Writer) error
	// Uncommitted returns the tracked files and submodules that differ from the commit.
	Uncommitted() []string
	// InSubfolder reports whether the project's root is below the root of the repository.
	InSubfolder() bool
}

// gitIndex is the .git/index that arrives with a step's files. It is the zero value if the step brings none.
type gitIndex struct {
	view   *gitrepo.View
	digest digest.Digest
}

// gitIndexes returns an index for each step that changes which files git should expect in the workspace.
// With the commit's own index, every file that the `inputs` leave out would look deleted.
func gitIndexes(tree *source.Tree, j *pipeline.Job, files Files) []gitIndex {
	indexes := make([]gitIndex, len(j.Steps))
	// For a project in a subfolder, no path of the commit is a path of the workspace. An index would make git skip
	// all files, and so miss every edit.
	if files.history == nil || files.history.InSubfolder() {
		return indexes
	}

	var present source.Set
	var previous *gitrepo.View
	for i := range j.Steps {
		present = present.Union(files.steps[i].set)
		view := &gitrepo.View{History: files.history.Digest(), First: i == 0, Present: tree.PathsOf(present)}
		addEdits(view, tree, files.history, requestedUpTo(j, i))

		// A new index undoes what earlier steps have staged, so a step gets one only if git has more to expect.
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

// addEdits adds the uncommitted changes to a view. The job sees a change to a file that it has, and the deletion of a
// file that it asks for. Of other changes it learns only that there are some.
func addEdits(view *gitrepo.View, tree *source.Tree, history History, isRequested func(path string) bool) {
	for _, name := range history.Uncommitted() {
		_, isPresent := slices.BinarySearch(view.Present, name)
		if isPresent || (isRequested(name) && !tree.Exists(name)) {
			view.Edited = append(view.Edited, name)
		} else {
			view.EditedElsewhere = true
		}
	}
	slices.Sort(view.Edited)
}

// requestedUpTo returns a function that reports whether the steps up to an index would get a path, if the source
// had a file there.
func requestedUpTo(j *pipeline.Job, index int) func(path string) bool {
	jobGlobs := glob.Compile(inspect.Values(j.Inputs))
	isMainStep := j.Steps[index].Inputs == nil
	steps := j.Steps[:index+1]
	if isMainStep {
		steps = j.Steps
	}
	var stepGlobs []glob.List
	for _, step := range steps {
		stepGlobs = append(stepGlobs, glob.Compile(inspect.Values(step.Inputs)))
	}

	return func(path string) bool {
		if isMainStep && (j.Inputs == nil || jobGlobs.Match(path)) {
			return true
		}
		matches := func(globs glob.List) bool { return globs.Match(path) }
		return slices.ContainsFunc(stepGlobs, matches) && !jobGlobs.Excludes(path)
	}
}
