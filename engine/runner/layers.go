package runner

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// layerCache says which earlier layers a build may reuse, and what becomes of its own.
type layerCache struct {
	cache.Generation
	// mark is what the daemon puts on the build's snapshots. It is empty if no secret can be in them.
	mark string
	// forget sees to it that no layer of the generation comes back. It is nil for a build that is to reuse nothing.
	forget func() error
}

// layerCacheOf counts the secrets of the steps before a build as the build's
// own, as those steps may have written them into its context.
func (e *execution) layerCacheOf(index int) (layerCache, error) {
	step := &e.Spec.Steps[index]
	withSecrets := e.stepsWithSecrets(index)
	hasFleetingSecret := slices.ContainsFunc(withSecrets, func(s job.Step) bool { return s.AlwaysRuns != "" })
	hasEffects := step.AlwaysRuns != "" && !step.Build.KeepsLayers
	// A cached migration would leave a service's database empty.
	if hasEffects || hasFleetingSecret || len(e.services) > 0 || e.Rebuild {
		layers := layerCache{Generation: cache.Generation{Name: rand.Text(), Began: time.Now()}}
		if len(withSecrets) > 0 {
			layers.mark = stepcall.MarkOnce
		}
		return layers, nil
	}

	var values []string
	for _, name := range secretNames(withSecrets...) {
		values = append(values, e.Secrets[name])
	}
	fingerprint, err := e.Cache.Fingerprint(values)
	if err != nil {
		return layerCache{}, err
	}
	// BuildKit's keys know nothing of the network and the limits.
	sandbox, _ := json.Marshal(e.Spec.Sandbox)
	subject := fmt.Sprintf("build %q %s %s", e.Spec.Name, sandbox, fingerprint)
	generation, err := e.Cache.Generation(subject, step.MaxAge, e.NoCache)
	if err != nil {
		return layerCache{}, err
	}
	layers := layerCache{Generation: generation}
	layers.forget = func() error {
		_, err := e.Cache.Generation(subject, 0, true)
		return err
	}
	if len(withSecrets) > 0 {
		layers.mark = stepcall.GenerationMark(generation.Name)
	}
	return layers, nil
}

// stepsWithSecrets returns those that have a secret among the step at an index and the steps that ran before it.
func (e *execution) stepsWithSecrets(index int) []job.Step {
	var steps []job.Step
	results := e.outcome.Result.Steps
	for i, step := range e.Spec.Steps[:index+1] {
		skipped := i < len(results) && results[i].Status == job.Skipped
		if len(step.Secrets) > 0 && !skipped {
			steps = append(steps, step)
		}
	}
	return steps
}

// prepareLayers comes before a build. The function that it returns has the build's layers deleted.
func (e *execution) prepareLayers(ctx context.Context, layers layerCache) (drop func(), err error) {
	lasting := context.WithoutCancel(ctx)
	// The source arrives outside the build's session, so that it gets no mark and stays for the next run.
	if layers.mark != "" && e.files == nil {
		if err := e.solve(ctx, e.chain, e.last); err != nil {
			return nil, err
		}
	}
	if layers.mark == "" || !e.Daemon.Stock {
		return func() { _ = e.Daemon.DropLayers(lasting, layers.Name) }, nil
	}
	remove, err := e.Daemon.TrackLayers(ctx)
	if err != nil {
		return nil, err
	}
	return func() {
		if err := remove(lasting); err != nil {
			e.warn("the layers of its build may hold a secret, and cannot be deleted: " + err.Error())
		}
	}, nil
}
