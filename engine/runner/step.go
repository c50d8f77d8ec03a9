package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// step reuses or executes the step at an index.
func (e *execution) step(ctx context.Context, index int) error {
	// After a step that always runs, no later run can have this key.
	if slices.ContainsFunc(e.Spec.Steps[:index+1], func(s job.Step) bool { return s.AlwaysRuns != "" }) {
		return e.execute(ctx, index)
	}
	key := e.Spec.StepKey(index, e.last)
	if !e.NoCache {
		// Of all who want this step, one executes it, and the others then reuse it.
		lock, err := e.Daemon.Lock(ctx, daemon.LockRequest{Name: e.Cache.Namespace().Name("step", string(key))}, func() {
			e.waiting(fmt.Sprintf("waiting for another job that is running the same step, %q", e.Spec.Steps[index].Name), true)
		})
		if err != nil {
			return err
		}
		defer lock.Release()
		if reused, err := e.reuse(ctx, index, key); reused || err != nil {
			return err
		}
	}
	if err := e.Cache.ForgetStep(key); err != nil {
		return err
	}
	if err := e.execute(ctx, index); err != nil || e.outcome.Status != job.Passed {
		return err
	}
	return e.Cache.SaveStep(key, cache.Step{Execution: e.last, Result: e.outcome.Result.Steps[index]})
}

// reuse takes the step from an earlier execution, if BuildKit still has its filesystem.
func (e *execution) reuse(ctx context.Context, index int, key job.Key) (bool, error) {
	record, found := e.Cache.LookupStep(key, &e.Spec.Steps[index])
	if !found {
		return false, nil
	}
	if err := e.solve(ctx, index, record.Execution); err != nil {
		if strings.Contains(err.Error(), daemon.NotWatched) {
			return false, nil
		}
		return false, err
	}
	// A second attempt at the job passes these steps again.
	if index < len(e.outcome.Result.Steps) {
		e.outcome.Result.Steps[index] = record.Result
		return true, nil
	}
	e.outcome.Result.Steps = append(e.outcome.Result.Steps, record.Result)
	return true, e.replayStep(ctx, e.Spec.Name, index, record.Result)
}

// solve has BuildKit produce the filesystem after a step, and moves on to it.
func (e *execution) solve(ctx context.Context, index int, name job.Execution) error {
	step := &e.Spec.Steps[index]
	if index == 0 || step.Source != "" || len(step.Artifacts) > 0 {
		e.waiting("preparing files", false)
	}
	next := e.chain.Next(translate.Settings{Execution: name, SourceArchive: e.Archives[step.Source], CacheIDs: e.cacheIDs})
	definition, err := next.Marshal(ctx)
	if err != nil {
		return err
	}
	result, err := e.gateway.Solve(ctx, gateway.SolveRequest{Definition: definition.ToPB(), Evaluate: true})
	if err != nil {
		return err
	}
	files, err := result.SingleRef()
	if err == nil {
		e.chain, e.last, e.files = next, name, files
	}
	return err
}

// execute runs the step's process, under a name that nothing has had before.
func (e *execution) execute(ctx context.Context, index int) error {
	step := &e.Spec.Steps[index]
	p, err := e.newProcess(ctx, index)
	if err != nil {
		return err
	}
	defer p.close()

	request := daemon.WatchRequest{Execution: job.Execution(rand.Text()), Step: fmt.Sprint(e.Spec.Name, "/", index)}
	for _, mount := range e.Spec.Sandbox.Caches {
		request.Caches = append(request.Caches, mount.Path)
	}
	e.files = nil
	err = e.Daemon.Watch(p.ctx, request, p.handle, func() error { return e.solve(p.ctx, index, request.Execution) })
	if err == nil && p.exit == nil {
		err = errors.New("the daemon did not execute the step")
	}

	failure := p.failure()
	if failure == nil && err != nil {
		failure = setupFailure(step, err)
	}
	if failure != nil {
		if p.exit == nil {
			err = nil
		}
		failure.Step = &index
		e.fail(*failure)
	}
	if p.exit != nil && p.exit.DiskFull {
		err = fmt.Errorf("step %q of job %s failed: %w", step.Name, e.Spec.Name, errNoSpace)
	}
	if p.result.Started.IsZero() && failure == nil {
		return err
	}

	switch {
	case ctx.Err() != nil:
		p.result.Status = job.Canceled
	case err != nil:
		p.result.Status = job.Lost
	case failure != nil:
		p.result.Status = job.Failed
	}
	result, logErr := p.finish()
	e.outcome.Result.Steps = append(e.outcome.Result.Steps[:index], result)
	e.Events(job.StepEnded{Job: e.Spec.Name, Step: index, Result: result})
	if err != nil {
		return err
	}
	return logErr
}

// setupFailure recognises the errors, from before a step's process starts,
// for which the pipeline is to blame.
func setupFailure(step *job.Step, err error) *job.Failure {
	text := err.Error()
	// The only process that BuildKit sees fail is the one that hands over the workspace.
	_, handoverFailed := errors.AsType[*gatewaypb.ExitError](err)
	switch {
	case handoverFailed && strings.Contains(text, `process "chown `), strings.Contains(text, "unable to find user"), strings.Contains(text, "unable to find group"):
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot run as %s", step.Name, step.User),
			Fix:     "name a user that the image or an earlier step has, or give a number; a change of user also needs chown in the image",
		}
	case strings.Contains(text, "failed to create working directory"):
		return &job.Failure{Message: fmt.Sprintf("step %q cannot use %s as its workdir", step.Name, step.Workdir), Fix: "name a folder, not a file"}
	}
	return nil
}
