package engine

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/archive"
	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// sourceSet is the source files that one step adds. Its digest is empty if there are none.
type sourceSet struct {
	files  source.Set
	digest digest.Digest
}

// frozenSource is the source as it was when the run began.
type frozenSource struct {
	// archives maps the digest of a sourceSet to its archive in the store.
	archives map[digest.Digest]digest.Digest
	// whole identifies all files, where a job that may execute has caches.
	whole digest.Digest
}

// prepare reads all that the run takes from outside, so that no later edit can
// reach a job. Only jobs that may execute have their files copied.
func (r *run) prepare(ctx context.Context) error {
	if err := r.resolveImages(ctx); err != nil {
		return err
	}
	const attempts = 3
	for attempt := 1; ; attempt++ {
		err := r.readSource(ctx)
		switch {
		case !errors.Is(err, source.ErrChanged):
			return err
		case attempt == attempts:
			return fault.WithFix(err, "if a program keeps writing it, list it in .gitignore or leave it out of `inputs`")
		}
		if r.Source, err = r.Source.Again(ctx); err != nil {
			return err
		}
	}
}

func (r *run) readSource(ctx context.Context) (err error) {
	r.frozen = frozenSource{archives: map[digest.Digest]digest.Digest{}}
	for _, j := range r.jobs {
		if j.sources, err = r.stepSources(ctx, j.Job); err != nil {
			return err
		}
		j.foreseen = nil
		if !slices.ContainsFunc(j.Needs, func(need pipeline.Need) bool { return r.byName[need.Job].foreseen == nil }) {
			j.foreseen, _ = r.lookup(r.spec(j))
		}
		if j.foreseen != nil {
			continue
		}
		for _, set := range j.sources {
			if err := r.freeze(ctx, set); err != nil {
				return err
			}
		}
		if len(j.Caches) > 0 && r.frozen.whole == "" {
			if r.frozen.whole, err = r.Source.Digest(ctx, r.Source.All()); err != nil {
				return err
			}
		}
	}
	return nil
}

// stepSources deals a job's files out to its steps, each file once.
func (r *run) stepSources(ctx context.Context, j *pipeline.Job) ([]sourceSet, error) {
	sets := make([]sourceSet, len(j.Steps))
	jobGlobs := values(j.Inputs)
	var added source.Set
	for i, step := range j.Steps {
		files := r.Source.Select(values(step.Inputs), jobGlobs)
		if step.Inputs == nil {
			if files = r.Source.All(); j.Inputs != nil {
				files = r.Source.Select(jobGlobs, nil)
			}
			// Arriving later, these could overwrite an artifact.
			for _, later := range j.Steps[i:] {
				files = files.Union(r.Source.Select(values(later.Inputs), jobGlobs))
			}
		}
		if sets[i].files = files.Minus(added); len(sets[i].files) > 0 {
			var err error
			if sets[i].digest, err = r.Source.Digest(ctx, sets[i].files); err != nil {
				return nil, err
			}
		}
		if step.Inputs == nil {
			break
		}
		added = added.Union(files)
	}
	return sets, nil
}

// freeze makes sure that the store has an archive of the set.
func (r *run) freeze(ctx context.Context, set sourceSet) (err error) {
	if set.digest == "" || r.frozen.archives[set.digest] != "" {
		return nil
	}
	known := cas.NewTable[ocispec.Descriptor](r.Blobs, "source.v1")
	blob, found := known.Get(set.digest.String())
	if !found || !r.Blobs.Keep(blob) {
		blob, err = r.Blobs.Write(archive.MediaType, func(w io.Writer) error { return r.Source.Pack(ctx, set.files, w) })
		if err == nil {
			err = known.Set(set.digest.String(), blob)
		}
	}
	r.frozen.archives[set.digest] = blob.Digest
	return err
}

func values(texts []pipeline.Text) []string {
	var list []string
	for _, text := range texts {
		list = append(list, text.Value)
	}
	return list
}
