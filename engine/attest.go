package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/job"
)

// objection says why a signed run cannot take a stored result, or is empty.
func (r *run) objection(result *job.Result) string {
	if r.Attestor == nil {
		return ""
	}
	return r.Attestor.Objection(result)
}

// witness returns what signs the execution of a job on a host, or nil.
func (r *run) witness(ctx context.Context, j *jobRun, d *description, host *hosts.Host) runner.Witness {
	if r.Attestor == nil {
		return nil
	}
	c := attest.Circumstances{Started: time.Now(), Environment: j.Environment, BuildMounts: r.buildMounts(ctx, d)}
	// Asked now, as a host that is lost says nothing.
	described := make(chan evidence.Host, 1)
	go func() { described <- host.Describe(ctx) }()
	return r.Attestor.Witness(ctx, d.Spec, func() attest.Circumstances {
		c.Host = <-described
		c.Needs = r.linksOf(j, d)
		c.Images = r.imagesUsed(j, d)
		c.HostLoopback = host.SharesNetwork()
		return c
	})
}

// buildMounts reports whether the job's Dockerfile, if it has one, may use a cache mount.
func (r *run) buildMounts(ctx context.Context, d *description) bool {
	i := slices.IndexFunc(d.Steps, func(s job.Step) bool { return s.Build != nil })
	return i >= 0 && dockerfile.MountsCache(ctx, d.Steps[i].Build,
		func(ctx context.Context, name, platform string) (digest.Digest, []byte, error) {
			found, err := r.imageFor(ctx, d.jobRun(), name, platform)
			if err != nil {
				return "", nil, err
			}
			return found.Digest, found.RawConfig, nil
		})
}

// builderOf returns the job before this one that has built an image, or nil.
func (r *run) builderOf(j *jobRun, ref images.Ref) *jobRun {
	if ref.Digest() == "" {
		return nil
	}
	upstream := r.upstream(j)
	for _, other := range r.jobs {
		if !upstream[other.Name] {
			continue
		}
		if built := other.outcome.Result.Image; built != nil &&
			built.Root.Digest == ref.Digest() && other.outcome.Status == job.Passed {
			return other
		}
	}
	return nil
}

func (r *run) imagesUsed(j *jobRun, d *description) (list []evidence.Image) {
	for _, used := range d.images {
		described := evidence.Image{Name: used.Ref.FullName(), Digest: used.Digest, Imported: used.Imported}
		if builder := r.builderOf(j, used.Ref); builder != nil {
			described.Name = attestedName(builder, used.Ref)
			described.Job = builder.Name
		}
		list = append(list, described)
	}
	slices.SortFunc(list, func(a, b evidence.Image) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	return list
}

// linksOf returns the jobs whose artifacts or image a job has had, and those whose outputs it may have read.
func (r *run) linksOf(j *jobRun, d *description) (needs []attest.Need) {
	link := func(to *jobRun) *attest.Need {
		i := slices.IndexFunc(needs, func(need attest.Need) bool { return need.Job == to.Name })
		if i < 0 {
			i = len(needs)
			needs = append(needs, attest.Need{Link: evidence.Link{Job: to.Name}, Evidence: to.outcome.Result.Evidence})
		}
		return &needs[i]
	}
	for _, producer := range r.producers(j.Job) {
		link(producer).Artifacts = producer.artifacts().Archive.Digest
	}
	for _, used := range d.images {
		if builder := r.builderOf(j, used.Ref); builder != nil {
			link(builder).Image = used.Ref.Digest()
		}
	}
	for _, need := range j.Needs {
		if other := r.byName[need.Job]; j.readsNeeds &&
			len(other.outcome.Result.Outputs) > 0 && len(other.outcome.Result.Evidence) > 0 {
			link(other)
		}
	}
	return needs
}
