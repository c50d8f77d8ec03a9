package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"syscall"

	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// step skips, reuses or executes the step at an index.
func (e *execution) step(ctx context.Context, index int) error {
	step := &e.Spec.Steps[index]
	// No step after this may be reused alone, or a cached migration would leave an empty database.
	if len(step.Services) > 0 && e.outcome.Status == job.Passed && !e.isCanceled() {
		e.unrepeatable = true
		if err := e.startServices(ctx, step.Services); err != nil {
			return err
		}
	}
	if index == 0 || step.Source != "" || len(step.Artifacts) > 0 {
		e.waiting(e.Spec, "preparing files", false)
	}
	if err := e.prepareSource(ctx, step); err != nil {
		return err
	}
	if e.folder != nil {
		if err := e.deliver(ctx, step); err != nil {
			return err
		}
	}
	key := e.Spec.StepKey(index, e.last)
	failed := e.outcome.Status != job.Passed
	runs := !step.Skip && (step.When == job.WhenAlways || failed == (step.When == job.WhenFailed))
	runs = runs && (!e.Rebuild || step.AlwaysRuns == "")
	runs = runs && (!e.isCanceled() || cleansUp(*step))
	if !runs || step.Build != nil {
		// Its files are all that it adds, so its key can name the filesystem.
		e.chain = e.chain.AddFiles(step, e.settings(""))
		e.last = job.Execution(key)
		e.files = nil
	}
	switch {
	case !runs:
		e.endStep(index, job.StepResult{Name: step.Name, Status: job.Skipped})
		return nil
	case step.Build != nil:
		return e.buildImage(ctx, index)
	case e.unrepeatable || step.AlwaysRuns != "":
		e.unrepeatable = true
		_, err := e.execute(ctx, index)
		return err
	}
	return e.reuseOrExecute(ctx, index, key)
}

func (e *execution) endStep(index int, result job.StepResult) {
	e.outcome.Result.Steps = append(e.outcome.Result.Steps, result)
	e.Events(job.StepEnded{Job: e.Spec.Name, Step: index, Result: result})
}

func (e *execution) reuseOrExecute(ctx context.Context, index int, key job.Key) error {
	step := &e.Spec.Steps[index]
	fingerprint, err := e.fingerprint(step)
	if err != nil {
		return err
	}
	if !e.NoCache {
		release, err := e.lockStep(ctx, step, key)
		if err != nil {
			return err
		}
		defer release()
		if reused, err := e.reuseAny(ctx, index, key, fingerprint); reused || err != nil {
			return err
		}
		// Others cannot reuse this execution either.
		// They wait only if they would find its half-written files in a cache.
		if len(e.Spec.Sandbox.Caches) == 0 && e.Cache.Connects(e.Host, key, step) {
			release()
		}
	}
	if e.NoCache {
		err = e.Cache.RevokeStep(key)
	}
	if err == nil && !e.Cache.Connects(e.Host, key, step) {
		err = e.Cache.ForgetStep(e.Host, key)
	}
	if err != nil {
		return err
	}
	record, err := e.execute(ctx, index)
	if record.Result.Status == job.Failed {
		err = cmp.Or(err, e.Cache.RevokeStep(key))
	}
	if err != nil || e.unrepeatable {
		return err
	}
	if !step.OnlyDownloaded(record.Result) {
		e.unrepeatable = true
		if err := e.Daemon.Abandon(ctx, record.Execution); err != nil {
			return err
		}
		return e.Cache.SaveConnections(e.Host, key, record.Result.Reached)
	}
	record.Secrets = fingerprint
	e.offerStep(index, key, record)
	return e.Cache.SaveStep(e.Host, key, record)
}

// reuseAny takes the step from an earlier execution on this host, or else from the shared cache.
func (e *execution) reuseAny(ctx context.Context, index int, key job.Key, fingerprint string) (reused bool, err error) {
	if e.isOverwritten(index, key) {
		return false, nil
	}
	record, found := e.Cache.LookupStep(e.Host, key, &e.Spec.Steps[index])
	if found && record.Secrets == fingerprint {
		if reused, err := e.reuse(ctx, index, record); reused || err != nil {
			e.offerStep(index, key, record)
			return reused, err
		}
	}
	return e.importStep(ctx, index, key)
}

func (e *execution) fingerprint(step *job.Step) (string, error) {
	var values []string
	for _, name := range secretNames(*step) {
		values = append(values, e.Secrets[name])
	}
	return e.Cache.Fingerprint(values)
}

// reuse takes the step from an earlier execution, if BuildKit still has its filesystem.
func (e *execution) reuse(ctx context.Context, index int, record cache.Step) (bool, error) {
	step := &e.Spec.Steps[index]
	settings := e.settings(record.Execution)
	next := e.chain.Run(step, settings)
	if record.Filesystem != nil {
		next = e.chain.Resume(step, settings, record.Filesystem.Root.Digest)
	}
	switch err := e.solve(ctx, next, record.Execution); {
	case err == nil:
	case strings.Contains(err.Error(), daemon.NotWatched):
		return false, nil
	case record.Filesystem != nil && ctx.Err() == nil:
		e.warn(fmt.Sprintf("step %q from the shared cache cannot be used: %v", step.Name, findDamage(e.Blobs, err)))
		return false, nil
	default:
		return false, err
	}
	e.adopt(record)
	e.outcome.Result.Steps = append(e.outcome.Result.Steps, record.Result)
	return true, e.replayStep(ctx, e.Spec, e.masked, index, record.Result)
}

// execute runs the step's process until it passes or has no retries left. Each
// try in a container starts from the same filesystem.
func (e *execution) execute(ctx context.Context, index int) (record cache.Step, err error) {
	if err := e.noteCacheWriter(index); err != nil {
		return record, err
	}
	e.warmCaches(ctx)
	step := &e.Spec.Steps[index]
	before := e.progress
	// What a step prints once it is cancelled is shown too.
	log, err := e.newLog(e.life, index)
	if err != nil {
		return record, err
	}
	defer log.close()

	var failure *job.Failure
	for try := 0; ; try++ {
		record, failure, err = e.tryUndisturbed(ctx, index, log)
		if err != nil || failure == nil || try == step.Retries || e.used >= e.Spec.Timeout {
			break
		}
		e.progress = before
		log.remark(fmt.Sprintf("%s; attempt %d of %d", failure.Message, try+2, step.Retries+1))
	}
	e.adopt(record)
	record.Result, err = e.conclude(ctx, index, log, failure, err)
	failedForGood := err == nil && failure != nil && !step.AllowFailure && e.lastAttempt
	if failedForGood && e.Terminal != nil && !e.isCanceled() {
		err = e.debug(ctx, index, failure.Message)
	}
	return record, err
}

// conclude ends a step with its verdict, unless it never began.
func (e *execution) conclude(
	ctx context.Context,
	index int,
	log *stepLog,
	failure *job.Failure,
	err error,
) (job.StepResult, error) {
	if log.result.Started.IsZero() && failure == nil {
		return log.result, err
	}
	if err == nil && ctx.Err() == nil {
		err = e.noteConnections(ctx, &e.Spec.Steps[index], &log.result)
	}
	// A step that is reported as cancelled must leave no record.
	if err == nil {
		err = ctx.Err()
	}
	if failure != nil {
		e.unrepeatable = true
		failure.Step = &index
		log.result.Allowed = e.Spec.Steps[index].AllowFailure
		if log.result.Allowed {
			e.warn(failure.Message + ", which is allowed")
		} else {
			e.fail(*failure)
		}
	}
	switch {
	case ctx.Err() != nil:
		log.result.Status = job.Canceled
	case err != nil:
		log.result.Status = job.Lost
	case failure != nil:
		log.result.Status = job.Failed
	}
	result, logErr := log.finish()
	e.endStep(index, result)
	if err != nil {
		return result, err
	}
	return result, logErr
}

// try runs the step's process once, under a name that nothing has had before.
func (e *execution) try(ctx context.Context, index int, log *stepLog) (cache.Step, *job.Failure, error) {
	if e.folder != nil {
		return e.tryOnHost(ctx, index, log)
	}
	step := &e.Spec.Steps[index]
	p := e.newProcess(e.life, step, log)
	defer p.close()
	request := e.watchRequest(index, step)
	next := e.chain.Run(step, e.settings(request.Execution))
	solve := func(ctx context.Context) error { return e.solve(ctx, next, request.Execution) }
	var err error
	if e.stock != nil {
		err = e.tryOnStock(ctx, p, request, solve)
	} else {
		input := make(chan daemon.Input, 1)
		defer p.heed(ctx, func() { input <- daemon.Input{Cancel: true} })()
		err = e.Daemon.Watch(p.ctx, request, input, p.handle, func() error { return solve(p.ctx) })
	}
	if p.exit != nil {
		e.noteCaches(step, p.exit, &log.result)
	}
	if err == nil && p.exit == nil {
		err = errors.New("the daemon did not execute the step")
	}
	record := cache.Step{Execution: request.Execution}
	failure := p.failure()
	switch {
	case ctx.Err() != nil:
		return e.canceledTry(p, record)
	case p.exit != nil && p.exit.DiskFull:
		return record, nil, fmt.Errorf("step %q of job %s failed: %w", step.Name, e.Spec.Name, syscall.ENOSPC)
	case p.exit != nil && err == nil:
		if mistake := e.readExports(step, p.exit, &record); failure == nil {
			failure = mistake
		}
	case p.exit == nil && failure == nil:
		failure, err = setupFailure(step, err)
		if failure == nil {
			return record, nil, err
		}
		fallthrough
	case p.exit == nil:
		// It left no filesystem, so later steps get the one from before it.
		e.chain = e.chain.AddFiles(step, e.settings(""))
		e.files = nil
		err = nil
	}
	return record, failure, err
}

// canceledTry has no verdict. It keeps the step's exports, which the steps that clean up may need.
func (e *execution) canceledTry(p *process, record cache.Step) (cache.Step, *job.Failure, error) {
	p.log.result.ExitCode = 0
	if p.exit != nil {
		_ = e.readExports(p.step, p.exit, &record)
	} else if p.hasBegun.Load() && e.folder == nil {
		e.chain = e.chain.AddFiles(p.step, e.settings(""))
	}
	return record, nil, context.Canceled
}

func (e *execution) watchRequest(index int, step *job.Step) daemon.WatchRequest {
	request := daemon.WatchRequest{
		Execution: job.Execution(rand.Text()), Step: fmt.Sprint(e.Spec.Name, "/", e.positionOf(index)),
		Network: e.network, Env: e.exportedTo(step), Exposed: e.exposed(index),
	}
	e.describeCaches(&request, index)
	return request
}

// setupFailure sorts an error from before a step's process starts. It is a
// Failure where the pipeline is to blame, and otherwise stays an error.
func setupFailure(step *job.Step, err error) (*job.Failure, error) {
	text := err.Error()
	exit, exited := errors.AsType[*gatewaypb.ExitError](err)
	switch _, lacking := errors.AsType[*lackingImage](err); {
	case lacking:
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot start: %v", step.Name, err),
			Fix:     "steps need /bin/sh, and on a stock BuildKit daemon the job's first image also needs cat and mkfifo",
		}, nil
	// It hands over the workspace.
	case exited && strings.Contains(text, `process "chown `), strings.Contains(text,
		"unable to find user"), strings.Contains(text, "unable to find group"):
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot run as %s", step.Name, step.User),
			Fix:     "name a user that the image or an earlier step has, or give a number; a change of user also needs chown in the image",
		}, nil
	case strings.Contains(text, "failed to create working directory"):
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot use %s as its workdir", step.Name, step.Workdir),
			Fix:     "name a folder, not a file",
		}, nil
	case strings.Contains(text, "CDI device"):
		_, which, _ := strings.Cut(text, "CDI device")
		return nil, fault.WithFix(errors.New("this machine lacks a device: CDI device"+which),
			"describe it in /etc/cdi, as `nvidia-ctk cdi generate` does for a GPU")
	// Only on a stock daemon does BuildKit see a step fail, if its wrapper cannot start or is killed.
	case exited && exit.ExitCode != gatewaypb.UnknownExitStatus:
		return &job.Failure{
			Message: fmt.Sprintf("step %q was killed, or could not start (exit code %d)", step.Name, exit.ExitCode),
			Fix:     "it may lack memory, or its image /bin/sh",
		}, nil
	}
	return nil, err
}
