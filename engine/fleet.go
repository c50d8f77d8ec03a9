package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Fleet takes the place of a run's hosts, result cache, secrets and concurrency
// groups. Of each result that it returns, the run's store has the evidence, the
// listings, and all of an image but its layers. It is safe for concurrent use.
type Fleet interface {
	// Ended returns the outcome of a job that ended before this call of Run, unless it was skipped.
	Ended(name string) (job.Outcome, bool)
	Notebook() *why.Notebook
	// Lookup returns a stored result that accept takes, or else may say why there is none.
	Lookup(spec *job.Spec, accept func(*job.Result) bool) (result *job.Result, reason string)
	// Secrets returns those of the jobs in an environment, which may be empty.
	Secrets(environment string) map[string]string
	Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error)
	// Admit returns once a job may go ahead, or else says why it may not. Its needs have ended.
	Admit(ctx context.Context, j *pipeline.Job) (*job.Failure, error)
	// Execute returns only once the job has stopped, also when the context ends.
	Execute(ctx context.Context, order Order) (job.Outcome, error)
	// TakeTurn returns the newer run that has had a concurrency group, if any. Execute holds the group itself.
	TakeTurn(group string) (newer string, err error)
	// HoldGroup waits for a concurrency group, and calls waiting once if that is taken. Unless it
	// returns a newer run that has had the group, no job gets the group until release is called.
	HoldGroup(ctx context.Context, group string, waiting func()) (release func(), newer string, err error)
	// HasPassed reports whether a run that TakeTurn has named has passed a job in this run's stead.
	// demand is this run's DemandOn the job.
	HasPassed(newer, name string, demand digest.Digest) (bool, error)
	// PreparePush brings an image's blobs into the run's store, unless it may not be pushed there.
	PreparePush(ref images.Ref, blobs []ocispec.Descriptor) error
}

// Order is a job for a Fleet to execute.
type Order struct {
	Spec *job.Spec
	Need hosts.Need
	// Archives and Source are as in a runner's Task.
	Archives map[digest.Digest]archive.Files
	Source   digest.Digest
	// Inputs holds all blobs that the job reads. Pull brings those into the run's store that are in a registry.
	Inputs  []digest.Digest
	Pull    func(lacking []digest.Digest) error
	NoCache bool

	Group, Environment string
	// Audiences holds that of each secret that is an id-token.
	Audiences   map[string]string
	BuildMounts bool
	Images      []evidence.Image
	Needs       []attest.Need
}

func (r *run) secretsOf(j *pipeline.Job) map[string]string {
	if r.Fleet != nil {
		return r.Fleet.Secrets(j.Environment)
	}
	return r.Secrets
}

// idTokenName is that of no secret of a pipeline's own.
func idTokenName(audience pipeline.Variable) string { return "id-token." + audience.Name }

func (r *run) order(
	ctx context.Context,
	j *jobRun,
	d *description,
	task runner.Task,
	afresh bool,
) (job.Outcome, error) {
	order := Order{
		Spec:        d.Spec,
		Need:        r.needOf(j.Job),
		Archives:    task.Archives,
		Source:      task.Source,
		NoCache:     afresh,
		Group:       j.Concurrency,
		Environment: j.Environment,
		BuildMounts: r.buildMounts(ctx, d),
		Images:      r.imagesUsed(j, d),
		Needs:       r.linksOf(j, d),
	}
	order.Audiences = map[string]string{}
	for _, audience := range j.Audiences {
		order.Audiences[idTokenName(audience)] = audience.Value
	}
	for _, files := range task.Archives {
		order.Inputs = append(order.Inputs, files.Base, files.Patch)
	}
	for _, step := range d.Steps {
		for _, handover := range step.Artifacts {
			order.Inputs = append(order.Inputs, handover.Archive)
		}
	}
	for _, used := range d.images {
		order.Inputs = append(order.Inputs, used.Digest, digest.FromBytes(used.RawConfig))
		for _, layer := range used.Layers {
			order.Inputs = append(order.Inputs, layer.Digest)
		}
	}
	slices.Sort(order.Inputs)
	order.Inputs = slices.DeleteFunc(slices.Compact(order.Inputs), func(d digest.Digest) bool { return d == "" })
	order.Pull = func(lacking []digest.Digest) (err error) {
		for _, used := range d.images {
			if err == nil && r.builderOf(j, used.Ref) == nil && slices.ContainsFunc(used.Layers,
				func(layer ocispec.Descriptor) bool { return slices.Contains(lacking, layer.Digest) }) {
				err = used.pull(r)
			}
		}
		return err
	}
	return r.Fleet.Execute(ctx, order)
}

// overtakenBy returns the newer run that keeps a job from taking effect while no agent holds its group, or "".
func (r *run) overtakenBy(j *jobRun) (string, error) {
	if r.Fleet == nil || j.Concurrency == "" {
		return "", nil
	}
	return r.Fleet.TakeTurn(j.Concurrency)
}

// CheckFleet returns what the jobs ask for that no agent gives.
func CheckFleet(jobs []*pipeline.Job) (problems pipeline.Problems) {
	for _, j := range jobs {
		if j.Skip != "" {
			continue
		}
		if j.SSH != nil {
			problems = append(problems, pipeline.Problem{
				Pos:     *j.SSH,
				Message: "an SSH agent cannot be forwarded through a server",
				Fix:     "pass a key as a secret",
			})
		}
		if conflict := hostConflict(j); conflict != "" {
			problems = append(problems, pipeline.Problem{
				Pos:     j.Pos,
				Message: fmt.Sprintf("job %s %s", j.Name, conflict),
			})
		}
	}
	return problems
}
