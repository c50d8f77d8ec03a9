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

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/cas"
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
		held, err = task.Lanes.borrow(ctx, holder, id, group)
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

// trustsMtimes matches the tools that take a file in a cache for their own output, whoever has made it and how.
var trustsMtimes = regexp.MustCompile(`\b(g?make|cmake|meson|ninja)\b`)

func callsMake(step job.Step) bool { return trustsMtimes.MatchString(step.Run) }

// sharingGroup is the same for the jobs that may use one volume at the same time.
// With other source or parameters, each would take the other's outputs for its own.
func (r *Runner) sharingGroup(task Task) string {
	spec := task.Spec
	// So would the instances of a matrix, which do the same in different ways, and jobs that call make with other variables.
	variables := ""
	if slices.ContainsFunc(spec.Steps, callsMake) || strings.Contains(spec.Name, "[") {
		variables = variablesOf(spec)
	}
	// A secret is in the volume until its step has ended. And a cold run must not find what another writes.
	secrets := secretNames(spec.Steps...)
	run := ""
	if len(secrets) > 0 || r.Cold {
		run = r.Run
	}
	return digest.FromString(fmt.Sprintf("%s %s %q %s", task.Source, variables, secrets, run)).String()
}

// coldRun is the run for which each cache mount is emptied once, or empty.
func (r *Runner) coldRun() string {
	if r.Cold {
		return r.Run
	}
	return ""
}

// assignment matches a variable that a script sets, as in `make MODE=release`.
// Its groups are all of that, and the name.
var assignment = regexp.MustCompile(`(?:^|[\s;&|(])(([A-Za-z]\w*)=(?:"[^"]*"|'[^']*'|[^\s;&|)])*)`)

// variablesOf identifies the variables that any of a job's steps has or sets,
// and the images in which it calls make.
func variablesOf(spec *job.Spec) string {
	all := map[string]bool{}
	for _, step := range spec.Steps {
		for name, value := range step.Env {
			all[name+"="+value] = true
		}
		if callsMake(step) {
			all[step.Image.String()] = true
		}
		for _, match := range assignment.FindAllStringSubmatch(step.Run, -1) {
			setting := match[1]
			name := match[2]
			// Elsewhere, a name with small letters is nearly always the script's own.
			if callsMake(step) || name == strings.ToUpper(name) {
				all[setting] = true
			}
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
	recipe := fmt.Sprintf("%q %q %q %q %q %q %q", step.Image, step.Run, step.Shell, step.Env, exported, step.Workdir,
		step.User)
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

// noteCaches acts on what has become of the caches during a try.
func (e *execution) noteCaches(step *job.Step, exit *daemon.Exit, result *job.StepResult) {
	result.Disturbed = exit.Disturbed
	// Its caches will lack what it wrote, so a later run must not skip it.
	if exit.Disturbed || exit.Spared {
		e.unrepeatable = true
	}
	for _, mount := range e.Spec.Sandbox.Caches {
		if slices.Contains(exit.Leaked, mount.Path) {
			e.warn(fmt.Sprintf("step %q wrote a secret to the cache %q, so nothing that it wrote there is kept",
				step.Name, mount.Name))
		}
	}
}

// tryUndisturbed tries a step once more if it may have built on what another step has left half written.
func (e *execution) tryUndisturbed(ctx context.Context, index int, log *stepLog) (cache.Step, *job.Failure, error) {
	const cause = "has shared a cache with a step that was cut off"
	step := &e.Spec.Steps[index]
	before := e.progress
	record, failure, err := e.try(ctx, index, log)
	if err != nil || failure != nil || !log.result.Disturbed {
		return record, failure, err
	}
	if err := e.noteConnections(ctx, step, &log.result); err != nil {
		return record, nil, err
	}
	hasEffects := step.AlwaysRuns != "" || len(e.services) > 0 || !step.OnlyDownloaded(log.result)
	if hasEffects {
		e.warn(fmt.Sprintf("step %q %s, and may have side effects, so it is not run again", step.Name, cause))
		return record, nil, nil
	}
	e.progress = before
	log.remark("this step " + cause + ", so it runs again")
	return e.try(ctx, index, log)
}
