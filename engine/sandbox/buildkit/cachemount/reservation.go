// Package cachemount gives a job's cache mounts their volumes in a BuildKit daemon, and keeps their content consistent.
//
// A volume is the folder that BuildKit keeps behind a cache mount. One cache mount has several volumes when jobs that
// must not see each other's files overlap, or when make builds differently for each job (makefiles.go). This package
// decides which jobs share a volume (reservation.go), whether a step whose files have been overwritten there may be
// reused (writers.go), and how a volume is uploaded to the shared cache and restored from it (shared.go).
//
// This package is not stable: only pipeline and job keep their exported names.
package cachemount

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// volumeFormat changes when the volumes of earlier releases may hold what no step must see.
const volumeFormat = "cache.v2"

// Backend is what the kinds of daemon do differently with volumes.
type Backend interface {
	// HoldVolume is called once the daemon's lock has granted a request. It returns the id of the volume that the job
	// is to use, which no job of another group may have until release is called.
	HoldVolume(ctx context.Context, client solve.Client, request Request) (id string, release func(), err error)
	// MountVolume returns a mount that shows a script the same files in a volume as a step has.
	MountVolume(ctx context.Context, gw gateway.Client, spec *job.Spec, id string) (gateway.Mount, error)
}

// Request asks a Backend for a volume.
type Request struct {
	// ID names the volume that the daemon's lock has granted.
	ID string
	// Locked is true where the job must be alone in the cache mount, and others wait.
	Locked bool
	// Group is the same for the jobs that may use one volume at the same time.
	Group string
}

// Reservation holds a volume for each cache mount of a job, over all its attempts.
type Reservation struct {
	client  solve.Client
	job     *sandbox.Job
	backend Backend
	seeds   *Seeds
	// variables is the result of variablesOf for the job.
	variables string
	// owner is the job's name if the job has volumes that no other job uses, and is empty otherwise.
	owner string
	// volumes maps the name of each cache mount to the id of its volume.
	volumes  map[string]string
	releases []func()
}

// Reserve takes the volumes of a job, and waits for any locked one that another job has. They are held until Release
// or the end of the context.
func Reserve(ctx context.Context, client solve.Client, backend Backend, seeds *Seeds) (*Reservation, error) {
	j := client.Job
	r := &Reservation{client: client, job: j, backend: backend, seeds: seeds, volumes: map[string]string{}}
	if len(j.Spec.Sandbox.Caches) == 0 {
		return r, nil
	}

	r.variables = variablesOf(j.Spec)
	group := sharingGroup(j, r.variables)
	byGoal, err := dependsOnGoal(j)
	if err != nil {
		return nil, err
	}
	if byGoal {
		// In a common volume, each job would have to rebuild everything after any other. Another pipeline may have a
		// job of the same name, so the scripts count as well.
		r.owner = j.Spec.Name
		group += " " + scriptsOf(j.Spec).Encoded()
	}

	for _, mount := range j.Spec.Sandbox.Caches {
		claim := j.Claim(fmt.Sprintf("the locked cache %q, which another job has", mount.Name))
		id, release, err := r.lock(ctx, mount, group, claim)
		if err != nil {
			r.Release()
			return nil, err
		}
		r.volumes[mount.Name] = id
		r.releases = append(r.releases, release)
	}
	return r, nil
}

// Release lets other jobs have the volumes.
func (r *Reservation) Release() {
	for _, release := range slices.Backward(r.releases) {
		release()
	}
}

// lock picks the volume for a cache mount. Jobs of one group get the same volume. A job of another group gets another
// volume for as long as the two overlap, or waits if the cache mount is locked.
func (r *Reservation) lock(
	ctx context.Context,
	mount job.Cache,
	group string,
	claim cas.Claim,
) (id string, release func(), err error) {
	if r.job.Rebuild {
		own := "ingot-rebuild-" + rand.Text()
		return own, func() { r.removeVolume(ctx, own) }, nil
	}

	name := r.job.Cache.Namespace().Name(volumeFormat, r.job.Spec.Sandbox.Platform, r.nameOf(mount))
	request := daemon.LockRequest{Name: name}
	if !mount.Locked {
		request.Group = group
	}
	lock, err := r.client.Daemon.Lock(ctx, request, claim)
	if err != nil {
		return "", nil, err
	}

	id, releaseVolume, err := r.backend.HoldVolume(ctx, r.client, Request{
		ID:     digest.FromString(name + strconv.Itoa(lock.Slot)).Encoded(),
		Locked: mount.Locked,
		Group:  group,
	})
	if err != nil {
		lock.Release()
		return "", nil, err
	}
	return id, func() {
		releaseVolume()
		lock.Release()
	}, nil
}

// nameOf returns the name under which the job shares a cache mount, with other jobs or only with its own later runs.
func (r *Reservation) nameOf(mount job.Cache) string {
	if r.owner == "" {
		return mount.Name
	}
	return mount.Name + " of " + r.owner
}

// scriptsOf identifies the scripts that a job runs.
func scriptsOf(spec *job.Spec) digest.Digest {
	var scripts []string
	for _, step := range spec.Steps {
		if !step.Skip {
			scripts = append(scripts, step.Run)
		}
	}
	return digest.FromString(fmt.Sprintf("%q", scripts))
}

// removeVolume ignores a failure, as a volume that stays is evicted in time.
func (r *Reservation) removeVolume(ctx context.Context, id string) {
	_ = r.client.Daemon.RemoveVolume(ctx, id)
}

// sharingGroup returns a name that is the same for the jobs that may use one volume at the same time.
//
// Jobs with other source or parameters would mistake each other's outputs for their own. So would jobs that may build
// with other variables, and the instances of a matrix, which do the same work in different ways.
func sharingGroup(j *sandbox.Job, variables string) string {
	isInMatrix := strings.Contains(j.Spec.Name, "[")
	mayBuild := func(step job.Step) bool { return MayBuild(j.Spec, step) }
	if !isInMatrix && !slices.ContainsFunc(j.Spec.Steps, mayBuild) {
		variables = ""
	}
	// A secret may be in the volume until its step has ended, and a cold run must not find what another run writes.
	secrets := sandbox.SecretNames(j.Spec.Steps...)
	run := ""
	if len(secrets) > 0 || j.Cold {
		run = j.Run
	}
	return digest.FromString(fmt.Sprintf("%s %s %q %s", j.Source, variables, secrets, run)).String()
}
