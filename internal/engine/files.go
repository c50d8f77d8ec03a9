package engine

import (
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// History is a .git folder.
type History interface {
	// Digest identifies all that a job can see of it.
	Digest() digest.Digest
	// Pack writes it as a tar archive.
	Pack(ctx context.Context, w io.Writer) error
}

// jobFiles is what a job takes from the source.
type jobFiles struct {
	// steps holds the files that each step adds.
	steps   []sourceSet
	history History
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
		if selected.recipe, err = readRecipe(ctx, r.Source, build); err != nil {
			return selected, err
		}
		// With no other use for them, files outside the context stay out of the key.
		if len(j.Steps) == 1 && len(j.Artifacts) == 0 && len(j.Reports) == 0 {
			all = r.Source.Filter(all, inContext(selected.context, selected.ignore))
			selection += fmt.Sprintf("%q%q", selected.context, selected.ignore)
		}
	}
	if j.Git {
		if selected.history, err = r.History(); err != nil {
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
		if set.files = files.Minus(added); len(set.files) > 0 {
			if set.digest, err = r.Source.Digest(ctx, set.files); err != nil {
				return selected, err
			}
		}
		if step.Inputs == nil {
			break
		}
		added = added.Union(files)
	}
	return selected, nil
}

func values(texts []pipeline.Text) []string {
	var list []string
	for _, text := range texts {
		list = append(list, text.Value)
	}
	return list
}
