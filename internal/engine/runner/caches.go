package runner

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// volumeFormat changes when the volumes of earlier releases may hold what no step must see.
const volumeFormat = "cache.v2"

// lockCache picks the volume for a cache. Jobs of one group share a lane. A job of
// another gets another lane for as long as they overlap.
func (r *Runner) lockCache(
	ctx context.Context, task Task, mount job.Cache, group string, claim cas.Claim,
) (id string, release func(), err error) {
	if r.Rebuild {
		id = "ingot-rebuild-" + rand.Text()
		// One that stays is evicted in time.
		return id, func() { _ = task.Daemon.RemoveVolume(ctx, id) }, nil
	}
	name := r.Cache.Namespace().Name(volumeFormat, task.Spec.Sandbox.Platform, mount.Name)
	request := daemon.LockRequest{Name: name}
	if !mount.Locked {
		request.Group = group
	}
	lock, err := task.Daemon.Lock(ctx, request, claim)
	if err != nil {
		return "", nil, err
	}
	id = digest.FromString(name + strconv.Itoa(lock.Lane)).Encoded()
	if !task.Daemon.Stock || !slices.ContainsFunc(task.Spec.Steps, func(s job.Step) bool { return s.Image != "" }) {
		return id, lock.Release, nil
	}
	holder := &execution{Runner: r, Task: task}
	var held lane
	if mount.Locked {
		held, err = holder.holdLane(ctx, id, pb.CacheSharingOpt_LOCKED)
	} else {
		held, err = r.Lanes.borrow(ctx, holder, id, group)
	}
	if err != nil {
		lock.Release()
		return "", nil, err
	}
	return id + held.name, func() {
		held.release()
		lock.Release()
	}, nil
}

// sharingGroup is the same for the jobs that may use one volume at the same time.
// With other source or variables, each would take the other's outputs for its own.
func (r *Runner) sharingGroup(task Task) string {
	secrets := secretNames(task.Spec.Steps...)
	run := ""
	// A secret is in the volume until its step has ended. And a cold run must not find what another writes.
	if len(secrets) > 0 || r.Cold {
		run = r.Run
	}
	return digest.FromString(fmt.Sprintf("%s %s %q %s", task.Source, variablesOf(task.Spec), secrets, run)).String()
}

// coldRun is the run for which each cache mount is emptied once, or empty.
func (r *Runner) coldRun() string {
	if r.Cold {
		return r.Run
	}
	return ""
}

// assignment matches a variable that a script sets, as in `make MODE=release`.
var assignment = regexp.MustCompile(`(?:^|[\s;&|(])([A-Z][A-Z0-9_]*=(?:"[^"]*"|'[^']*'|[^\s;&|)])*)`)

// variablesOf identifies the variables that any of a job's steps has or sets.
func variablesOf(spec *job.Spec) string {
	all := map[string]bool{}
	for _, step := range spec.Steps {
		for name, value := range step.Env {
			all[name+"="+value] = true
		}
		for _, match := range assignment.FindAllStringSubmatch(step.Run, -1) {
			all[match[1]] = true
		}
	}
	return digest.FromString(fmt.Sprintf("%q", slices.Sorted(maps.Keys(all)))).Encoded()
}

// recipeOf identifies all that a step builds with, other than files.
func (e *execution) recipeOf(step *job.Step) string {
	exported := e.exportedTo(step)
	// The daemon stores the digest, from which a weak secret could be guessed.
	for i, variable := range exported {
		exported[i] = e.masked.Mask(variable)
	}
	recipe := fmt.Sprintf("%q %q %q %q %q %q %q", step.Image, step.Run, step.Shell, step.Env, exported, step.Workdir, step.User)
	return digest.FromString(recipe).Encoded()
}

// describeCaches tells the daemon what it has to know to keep a step's cache mounts sound.
func (e *execution) describeCaches(request *daemon.WatchRequest, index int) {
	if len(e.Spec.Sandbox.Caches) == 0 {
		return
	}
	for _, mount := range e.Spec.Sandbox.Caches {
		request.Caches = append(request.Caches, mount.Path)
	}
	request.Recipe = e.recipeOf(&e.Spec.Steps[index])
	request.Variables = variablesOf(e.Spec)
	request.ColdRun = e.coldRun()
	request.Secrets = e.secretValues(index)
}

// secretValues returns the secrets that a step may know. An earlier step may have left it its own.
func (e *execution) secretValues(index int) []string {
	var values []string
	for _, name := range secretNames(e.Spec.Steps[:index+1]...) {
		values = append(values, e.Secrets[name])
	}
	return values
}

func (e *execution) warnOfLeaks(step *job.Step, exit *daemon.Exit) {
	for _, mount := range e.Spec.Sandbox.Caches {
		if slices.Contains(exit.Leaked, mount.Path) {
			e.warn(fmt.Sprintf("step %q wrote a secret to the cache %q, so nothing that it wrote there is kept", step.Name, mount.Name))
		}
	}
}

// A step that is reused does not write its caches again. After a revert, `make` would be
// reused, and the next step would ship what the reverted commit has left in the cache.
// So each step of a job with caches has a note of its latest execution. A step
// with its own inputs has none, as it installs dependencies, of which caches keep every version.

// writerName is empty for a step that needs no note. The instances of a matrix share theirs, as they share their caches.
func (e *execution) writerName(index int) string {
	if len(e.Spec.Sandbox.Caches) == 0 || e.Spec.Steps[index].OwnInputs {
		return ""
	}
	group, _, _ := strings.Cut(e.Spec.Name, "[")
	return fmt.Sprintf("%s %s %d", e.Host, group, index)
}

func (e *execution) noteCacheWriter(index int, key job.Key) error {
	// What it writes to a spare volume is not in the caches that the next run gets.
	if len(e.spareVolumes) > 0 {
		key = ""
	}
	if name := e.writerName(index); name != "" {
		return e.Cache.SetWriter(name, key)
	}
	return nil
}

// isOverwritten reports whether the step has since run with other inputs, and so left something else in its caches.
func (e *execution) isOverwritten(index int, key job.Key) bool {
	name := e.writerName(index)
	if name == "" {
		return false
	}
	latest, known := e.Cache.Writer(name)
	return known && latest != key
}
