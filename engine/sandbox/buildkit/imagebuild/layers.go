package imagebuild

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

// layerCache says which earlier layers a build may reuse, and what becomes of its own. Builds share layers only if
// they have the same generation.
type layerCache struct {
	cache.Generation
	// mark is what the daemon puts on the build's snapshots. It is empty if no secret can be in them.
	mark string
	// subject is the name under which records keeps the generation. It is empty if no later build will have it.
	subject string
	records *cache.Cache
}

// reusable reports whether a later build may use the layers.
func (l *layerCache) reusable() bool { return l.subject != "" }

// forget ensures that no later build uses a layer of the generation.
func (l *layerCache) forget() error {
	if !l.reusable() {
		return nil
	}
	_, err := l.records.Generation(l.subject, 0, true)
	l.subject = ""
	return err
}

// chooseLayers returns the build's layerCache.
func (b *Builder) chooseLayers() (*layerCache, error) {
	j := b.Client.Job
	step := b.step()
	withSecrets := b.stepsWithSecrets()
	hasEffects := step.AlwaysRuns != "" && !step.Build.KeepsLayers
	// With services, a cached migration would leave a database empty.
	if hasEffects || b.hasOneRunSecret() || b.HasServices || j.Rebuild {
		layers := &layerCache{Generation: cache.Generation{Name: rand.Text(), Began: time.Now()}}
		if len(withSecrets) > 0 {
			layers.mark = stepcall.MarkUnrepeatable
		}
		return layers, nil
	}

	fingerprint, err := j.Cache.Fingerprint(j.SecretValues(withSecrets...))
	if err != nil {
		return nil, err
	}
	// BuildKit's own keys know nothing of the job's network and limits.
	settings, err := json.Marshal(j.Spec.Sandbox)
	if err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("build %q %s %s", j.Spec.Name, settings, fingerprint)
	generation, err := j.Cache.Generation(subject, step.MaxAge, j.NoCache)
	if err != nil {
		return nil, err
	}

	layers := &layerCache{Generation: generation, subject: subject, records: j.Cache}
	if len(withSecrets) > 0 {
		layers.mark = stepcall.GenerationMark(generation.Name)
	}
	return layers, nil
}

// stepsWithSecrets returns the steps whose secrets may end up in the build's layers: the build step itself, and the
// steps that ran before it, which may have written their secrets into its context.
func (b *Builder) stepsWithSecrets() []job.Step {
	var steps []job.Step
	for i, step := range b.Client.Job.Spec.Steps[:b.Index+1] {
		if len(step.Secrets) > 0 && !b.Skipped[i] {
			steps = append(steps, step)
		}
	}
	return steps
}

// hasOneRunSecret reports whether the build may see a secret that must not outlast the run. That holds for any
// secret of a step that always runs, as the filesystem of such a step is deleted after the run.
func (b *Builder) hasOneRunSecret() bool {
	return slices.ContainsFunc(b.stepsWithSecrets(), func(step job.Step) bool { return step.AlwaysRuns != "" })
}

// trackLayers must be called before the build. The function that it returns has the build's layers deleted.
func (b *Builder) trackLayers(ctx context.Context, layers *layerCache) (drop func(), err error) {
	mayHoldSecret := layers.mark != ""
	if mayHoldSecret {
		// The source arrives outside the build's session, so that it gets no mark and stays for the next run.
		if _, err := b.Files(ctx); err != nil {
			return nil, err
		}
	}
	dropTracked, err := b.Backend.TrackLayers(ctx, layers.Name, mayHoldSecret)
	if err != nil {
		return nil, err
	}
	return func() {
		if err := dropTracked(); err != nil {
			b.Reporter.Warn("the layers of its build may hold a secret, and cannot be deleted: " + err.Error())
		}
	}, nil
}
