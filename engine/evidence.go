package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/job"
)

// objectionTo says why the evidence of a stored result is not good enough for this run, or returns "".
// A run that signs nothing accepts any result.
func (r *run) objectionTo(result *job.Result) string {
	if r.Attestor == nil {
		return ""
	}
	return r.Attestor.WhyNotReusable(result)
}

func (r *run) provenance(j *activeJob) Provenance {
	return Provenance{
		Images:          r.attestedImages(j),
		Needs:           r.attestedNeeds(j),
		UsesBuildMounts: func(ctx context.Context) bool { return r.usesBuildMounts(ctx, j) },
	}
}

// usesBuildMounts reports whether the job's Dockerfile, if it has one, may use a cache mount.
func (r *run) usesBuildMounts(ctx context.Context, j *activeJob) bool {
	i := slices.IndexFunc(j.spec.Steps, func(step job.Step) bool { return step.Build != nil })
	if i < 0 {
		return false
	}
	findBase := func(ctx context.Context, name, platform string) (digest.Digest, []byte, error) {
		image, err := r.specs.Images.FindByName(ctx, name, platform, r.needsOf(j.Job))
		if err != nil {
			return "", nil, err
		}
		return image.Digest, image.RawConfig, nil
	}
	return dockerfile.MountsCache(ctx, j.spec.Steps[i].Build, findBase)
}

// attestedImages returns, sorted, the images that a job uses, as its statement names them.
func (r *run) attestedImages(j *activeJob) []evidence.Image {
	var attested []evidence.Image
	for _, image := range j.spec.Images {
		entry := evidence.Image{Name: image.Ref.FullName(), Digest: image.Digest, Imported: image.Imported}
		if builder := r.builderOf(j.Job, image.Ref); builder != nil {
			entry.Name = attestedName(builder, image.Ref)
			entry.Job = builder.Name
		}
		attested = append(attested, entry)
	}
	slices.SortFunc(attested, func(a, b evidence.Image) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	return attested
}

// attestedName returns the name that a statement gives to an image which a job of the run has built. Policies trust
// images by their names, so the image has a registry's name only if its builder has pushed it to that repository.
func attestedName(builder *jobRun, ref images.Ref) string {
	for _, tag := range builder.outcome.Pushed {
		pushed, err := images.ParseRef(tag)
		if err == nil && pushed.Repository() == ref.Repository() {
			return ref.FullName()
		}
	}
	return jobspec.UnnamedImage + "@" + ref.Digest().String()
}

// attestedNeeds returns the jobs whose artifacts or image a job gets, and the jobs whose outputs it may read.
func (r *run) attestedNeeds(j *activeJob) []attest.Need {
	var needs []attest.Need
	indexes := map[string]int{}
	// entryFor returns the entry of an earlier job, which it adds if there is none yet.
	entryFor := func(earlier *jobRun) *attest.Need {
		if _, found := indexes[earlier.Name]; !found {
			indexes[earlier.Name] = len(needs)
			link := evidence.Link{Job: earlier.Name}
			needs = append(needs, attest.Need{Link: link, Evidence: earlier.outcome.Result.Evidence})
		}
		return &needs[indexes[earlier.Name]]
	}

	for _, producer := range r.artifactProducers(j.Job) {
		entryFor(producer).Artifacts = producer.artifacts().Archive.Digest
	}
	for _, image := range j.spec.Images {
		if builder := r.builderOf(j.Job, image.Ref); builder != nil {
			entryFor(builder).Image = image.Ref.Digest()
		}
	}
	if j.readsNeeds {
		for _, need := range j.Needs {
			earlier := r.byName[need.Job]
			if len(earlier.outcome.Result.Outputs) > 0 && len(earlier.outcome.Result.Evidence) > 0 {
				entryFor(earlier)
			}
		}
	}
	return needs
}
