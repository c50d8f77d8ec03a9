package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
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

// recipe is a build's Dockerfile, and the patterns of its .dockerignore.
type recipe struct {
	dockerfile []byte
	ignore     []string
	// context has no links in it. generated is true if the source lacks that folder.
	context   string
	generated bool
}

// readRecipe reads from the source, whatever the job's inputs are.
func readRecipe(ctx context.Context, tree *source.Tree, build *pipeline.Build) (found recipe, err error) {
	if found.dockerfile, err = tree.ReadFile(ctx, build.Dockerfile.Value); errors.Is(err, fs.ErrNotExist) {
		return found, fault.Mistake(fmt.Errorf("there is no %s in the source", build.Dockerfile.Value), "its path starts at the project's root, and git must not ignore it")
	} else if err != nil {
		return found, err
	}
	if found.context, err = tree.Folder(build.Context); errors.Is(err, fs.ErrNotExist) {
		found.context, found.generated = build.Context, true
	} else if err != nil {
		return found, err
	}
	for _, name := range []string{build.Dockerfile.Value + ".dockerignore", path.Join(build.Context, ".dockerignore")} {
		data, err := tree.ReadFile(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			found.ignore, err = ignorefile.ReadAll(bytes.NewReader(data))
		}
		if err == nil {
			if _, err = patternmatcher.New(found.ignore); err != nil {
				err = fault.Mistake(fmt.Errorf("%s: %w", name, err), "")
			}
		}
		return found, err
	}
	return found, nil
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

func inContext(context string, ignore []string) func(string) bool {
	matcher, _ := patternmatcher.New(ignore)
	return func(name string) bool {
		inside, found := strings.CutPrefix(name, context+"/")
		ignored, _ := matcher.MatchesOrParentMatches(inside)
		return (found || context == ".") && !ignored
	}
}

func values(texts []pipeline.Text) []string {
	var list []string
	for _, text := range texts {
		list = append(list, text.Value)
	}
	return list
}
