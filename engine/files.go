package engine

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// jobFiles is what a job takes from the source.
type jobFiles struct {
	// steps holds the files that each step adds.
	steps   []sourceSet
	history History
	// indexes holds what each step brings to the .git folder.
	indexes []gitIndex
	// folders arrives with the first step.
	folders emptyFolders
	recipe
}

// sourceSet is some source files. Its digest is empty if there are none.
type sourceSet struct {
	files  source.Set
	digest digest.Digest
	// selection names the way in which they were chosen, whichever files it finds.
	selection string
}

// selectFiles deals a job's files out to its steps, each file once.
func (r *run) selectFiles(ctx context.Context, j *pipeline.Job) (selected jobFiles, err error) {
	jobGlobs := values(j.Inputs)
	all := r.Source.All()
	if j.Inputs != nil {
		all = r.Source.Select(jobGlobs, nil)
	}
	selection := fmt.Sprintf("%t%q", j.Inputs == nil, jobGlobs)
	if build := buildOf(j); build != nil {
		selected.recipe, err = readRecipe(ctx, r.Source, build)
		if err != nil {
			return selected, err
		}
		// With no other use for them, files outside the context stay out of the key.
		if len(j.Steps) == 1 && len(j.Artifacts) == 0 && len(j.Reports) == 0 {
			all, selected.folders = selectContext(r.Source, all, selected.recipe)
			selection += fmt.Sprintf("%q%q", selected.context, selected.ignore)
		}
	}
	if j.Git {
		selected.history, err = r.History()
		if err != nil {
			return selected, fmt.Errorf("job %s has `git: true`: %w", j.Name, err)
		}
	}

	selected.steps = make([]sourceSet, len(j.Steps))
	var added source.Set
	for i, step := range j.Steps {
		files := r.Source.Select(values(step.Inputs), jobGlobs)
		if step.Inputs == nil {
			files = all
			// Arriving later, these could overwrite an artifact.
			for _, later := range j.Steps[i:] {
				files = files.Union(r.Source.Select(values(later.Inputs), jobGlobs))
			}
		}
		set := &selected.steps[i]
		selection += fmt.Sprintf("%t%q", step.Inputs == nil, values(step.Inputs))
		set.selection = selection
		set.files = files.Minus(added)
		if len(set.files) > 0 {
			set.digest, err = r.Source.Digest(ctx, set.files)
			if err != nil {
				return selected, err
			}
		}
		if step.Inputs == nil {
			break
		}
		added = added.Union(files)
	}
	selected.indexes = gitIndexes(r.Source, j, selected)
	return selected, nil
}

// describe tells a step which of the files arrive with it.
func (f *jobFiles) describe(index int, step *job.Step) {
	step.Source = f.steps[index].digest
	step.GitIndex = f.indexes[index].digest
	if index > 0 {
		return
	}
	step.Folders = f.folders.digest
	if f.history != nil {
		step.History = f.history.Digest()
	}
}

func values(texts []pipeline.Text) []string {
	var list []string
	for _, text := range texts {
		list = append(list, text.Value)
	}
	return list
}
