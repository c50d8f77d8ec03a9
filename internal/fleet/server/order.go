package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/specjson"
	"github.com/ingot-ci/ingot/job"
)

// Execute puts a job in the queue, unless it is there from an earlier charge, and waits for its end.
func (c fleetExecutor) Execute(ctx context.Context, order *engine.Task) (job.Outcome, error) {
	name := order.Spec.Name
	usesBuildMounts := order.Provenance.UsesBuildMounts(ctx)
	order.NoCache = order.NoCache || c.Plan.Forced
	if skipped, found := c.earlier[name]; found {
		return skipped.Outcome, nil
	}
	place := make(chan record.Completion, 1)
	c.mu.Lock()
	c.awaited[name] = place
	c.mu.Unlock()
	if slices.Contains(c.enqueued, name) {
		c.db.Wake(database.JobsTopic(c.Run.ID))
	} else if err := c.enqueue(order, usesBuildMounts); err != nil {
		return job.Outcome{}, c.checkSpace(err)
	}
	for canceled := ctx.Done(); ; {
		select {
		case <-c.life.Done():
			return job.Outcome{}, c.life.Err()
		case <-canceled:
			canceled = nil
			_ = c.cancelJob(name)
		case end := <-place:
			c.mu.Lock()
			c.delivered[name] = end
			c.mu.Unlock()
			return end.Outcome, cmp.Or(errorOf(end), c.fetchDescription(&end.Outcome.Result))
		}
	}
}

func errorOf(end record.Completion) error {
	switch end.Outcome.Status {
	case job.Canceled:
		return context.Canceled
	case job.Lost:
		return fault.WithFix(errors.New(cmp.Or(end.Error, "job "+end.Outcome.Name+" was lost")), end.Fix)
	}
	return nil
}

func (c *coordinator) cancelJob(name string) error {
	return c.write(func(tx database.Tx) error {
		j, err := tx.Queue().Cancel(c.life, c.Run.ID, name)
		err = cmp.Or(err, tx.RunLeases().Check(c.life, c.charge))
		if err != nil || j.State != record.Queued {
			return err
		}
		return tx.Queue().Finish(c.life, j, record.Completion{Outcome: job.Outcome{Status: job.Canceled}})
	})
}

// capabilitiesFor returns all that an agent must have for a job.
func capabilitiesFor(order *engine.Task) string {
	need := order.Need
	host := order.Spec.Sandbox.Host
	all := slices.Clone(need.Capabilities)
	for capability, needed := range map[string]bool{
		api.CanHostJobs:  host,
		api.CanContain:   !host,
		api.CanServices:  need.Services,
		api.CanPrivilege: need.Privileged,
		need.Platform:    need.Platform != "",
	} {
		if needed {
			all = append(all, capability)
		}
	}
	for _, device := range need.Devices {
		all = append(all, strings.TrimSuffix(device, "=*"))
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}

// task also returns all blobs that the job may read or name.
func (c *coordinator) task(
	order *engine.Task,
	blobs []digest.Digest,
	usesBuildMounts bool,
) (task *api.Task, granted []digest.Digest, err error) {
	task = &api.Task{
		Server:      c.key.Public().Name,
		Run:         c.Run.ID,
		Project:     c.Run.Project,
		Scope:       c.Run.Scope,
		Fork:        c.namespace().Fork,
		Spec:        specjson.Spec{Spec: order.Spec},
		Archives:    order.Archives,
		Source:      order.Source,
		Inputs:      blobs,
		NoCache:     order.NoCache,
		Cold:        c.Plan.Cold,
		Exclusive:   order.Group != "",
		Audiences:   order.Audiences,
		Ref:         c.Plan.Ref,
		Request:     c.request,
		Environment: order.Spec.Sandbox.Environment,
		BuildMounts: usesBuildMounts,
		Images:      order.Provenance.Images,
	}
	granted = slices.Clone(blobs)
	for _, need := range order.Provenance.Needs {
		need, err = c.attestor.Link(need)
		if err != nil {
			return nil, nil, err
		}
		task.Needs = append(task.Needs, api.Need(need))
		granted = append(granted, api.DigestsOf(need.Evidence...)...)
	}
	return task, granted, nil
}

func (c *coordinator) enqueue(order *engine.Task, usesBuildMounts bool) error {
	blobs := inputBlobs(order)
	task, granted, err := c.task(order, blobs, usesBuildMounts)
	if err != nil {
		return err
	}
	lacking, err := c.db.Blobs().Missing(c.life, c.Run.Project, blobs)
	if c.check(err) != nil {
		return err
	}
	// A fork has to get each layer from a registry itself, or its own manifest could name a private image's.
	if c.Run.Scope == string(cache.Fork) {
		err = pullImages(order, blobs)
	} else {
		err = pullImages(order, lacking)
	}
	for _, d := range lacking {
		if err == nil {
			once, _ := c.shelving.LoadOrStore(d, sync.OnceValue(func() error { return c.shelve(d) }))
			err = once.(func() error)()
		}
	}
	if err != nil {
		return err
	}

	spec := order.Spec
	secrets := map[string]string{}
	for _, step := range spec.Steps {
		for _, wanted := range step.Secrets {
			secrets[wanted.Name] = c.secretsOf(order.Spec.Sandbox.Environment)[wanted.Name]
		}
	}
	for name, value := range secrets {
		if value == "" && order.Audiences[name] == "" {
			return fmt.Errorf("the secret %s was deleted while job %s waited", name, spec.Name)
		}
	}
	j := record.QueuedJob{
		ID:           newID(),
		Run:          c.Run.ID,
		Name:         spec.Name,
		Project:      c.Run.Project,
		Scope:        c.Run.Scope,
		Capabilities: capabilitiesFor(order),
		Group:        c.groupName(order.Group),
		GroupOrder:   c.turn(),
		HasEffects:   spec.HasEffects(),
		NoCache:      order.NoCache,
		Steps:        len(spec.Steps),
	}
	if err := cmp.Or(checkGroup(order.Group), checkText("what a job runs on", j.Capabilities)); err != nil {
		return err
	}
	c.mu.Lock()
	started := record.Event{Kind: record.JobStarted, Job: j.Name, Steps: c.steps[j.Name]}
	c.mu.Unlock()
	return c.write(func(tx database.Tx) error {
		if added, err := tx.Queue().Add(c.life, j, convert.ToRecordTask(*task), c.safe.sealAll(j.Project, secrets)); err != nil || !added {
			return err
		}
		return cmp.Or(tx.Blobs().Grant(c.life, j.ID, granted...), tx.Events().Append(c.life, c.charge, started),
			c.herald(&c.PlannedRun).job(c.life, tx, j.Name, forge.Running, "Queued or running"))
	})
}

// inputBlobs returns, sorted, all blobs that a job reads: its files, the artifacts of its needs, and its images.
func inputBlobs(task *engine.Task) []digest.Digest {
	var blobs []digest.Digest
	for _, files := range task.Archives {
		blobs = append(blobs, files.Base, files.Patch)
	}
	for _, step := range task.Spec.Steps {
		for _, handover := range step.Artifacts {
			blobs = append(blobs, handover.Archive)
		}
	}
	for _, image := range task.Images {
		blobs = append(blobs, image.Digest, digest.FromBytes(image.RawConfig))
		for _, layer := range image.Layers {
			blobs = append(blobs, layer.Digest)
		}
	}
	blobs = slices.DeleteFunc(blobs, func(blob digest.Digest) bool { return blob == "" })
	slices.Sort(blobs)
	return slices.Compact(blobs)
}

// pullImages brings each of a job's images that has one of the wanted layers from its registry into the run's store.
// It leaves out the images that the run has built.
func pullImages(task *engine.Task, wanted []digest.Digest) error {
	isWanted := func(layer ocispec.Descriptor) bool { return slices.Contains(wanted, layer.Digest) }
	for _, image := range task.Images {
		if image.Built || !slices.ContainsFunc(image.Layers, isWanted) {
			continue
		}
		if err := image.Pull(); err != nil {
			return err
		}
	}
	return nil
}
