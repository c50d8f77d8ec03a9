package cachemount

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// Mounts is the cache mounts of one attempt at a job. They start with the volumes of the job's Reservation.
type Mounts struct {
	reservation *Reservation
	spec        *job.Spec
	// volumes maps the name of each cache mount to the id of its volume. It is replaced, never changed.
	volumes map[string]string
	// passed holds the key of each step that has writer records (see writers.go) and that the attempt has executed or
	// reused, by the step's index.
	passed map[int]job.Key
	// spares holds the ids of the volumes that last only for this attempt.
	spares []string
	// synced is true once this attempt's volumes need no further seeding from the shared cache, or scheduling for
	// upload.
	synced bool
}

// NewMounts returns the cache mounts for an attempt. The caller must call RemoveSpares when its session has ended.
func (r *Reservation) NewMounts() *Mounts {
	return &Mounts{reservation: r, spec: r.job.Spec, volumes: r.volumes, passed: map[int]job.Key{}}
}

// Volumes maps the name of each cache mount to the id of its volume.
func (m *Mounts) Volumes() map[string]string { return m.volumes }

// UseSpares gives the job empty volumes for the rest of the attempt. That is for when a suspended run is in the middle
// of the very same work in the usual volumes, so that its half-written files would be mistaken for complete ones.
func (m *Mounts) UseSpares() {
	m.volumes = maps.Clone(m.volumes)
	for _, mount := range m.spec.Sandbox.Caches {
		// No other job can be in a locked cache mount.
		if mount.Locked {
			continue
		}
		id := "ingot-spare-" + rand.Text()
		m.volumes[mount.Name] = id
		m.spares = append(m.spares, id)
	}
	m.synced = true
}

// RemoveSpares deletes the volumes that UseSpares has made.
func (m *Mounts) RemoveSpares(ctx context.Context) {
	for _, id := range m.spares {
		m.reservation.removeVolume(ctx, id)
	}
}

// Describe adds to the request for the step at an index what the daemon has to know to keep the volumes free of partial
// writes and secrets. The request must have its Env.
func (m *Mounts) Describe(request *daemon.WatchRequest, index int) {
	if len(m.spec.Sandbox.Caches) == 0 {
		return
	}
	j := m.reservation.job
	for _, mount := range m.spec.Sandbox.Caches {
		request.Caches = append(request.Caches, mount.Path)
	}
	request.Recipe = m.recipeOf(&m.spec.Steps[index], request.Env)
	if MayBuild(m.spec, m.spec.Steps[index]) {
		request.Command = m.spec.Steps[index].Run
	}
	request.Variables = m.reservation.variables
	request.WatchCaches = m.hasRecords(index) && m.isWatched(index)
	request.ColdRun = j.ColdRun()
	// An earlier step may have left its own secrets to this one.
	request.Secrets = j.SecretValues(m.spec.Steps[:index+1]...)
}

// recipeOf identifies all that a step builds with, other than files.
func (m *Mounts) recipeOf(step *job.Step, exported []string) string {
	// The daemon stores the digest, from which a weak secret could be guessed.
	masked := make([]string, len(exported))
	for i, variable := range exported {
		masked[i] = m.reservation.job.Masked.Mask(variable)
	}
	recipe := fmt.Sprintf("%q %q %q %q %q %q %q",
		step.Image, step.Run, step.Shell, step.Env, masked, step.Workdir, step.User)
	return digest.FromString(recipe).Encoded()
}
