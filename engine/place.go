package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func (r *run) connect() *hosts.Pool {
	r.connecting.Do(func() {
		r.pool = hosts.Open(r.life, hosts.Options{
			Hosts: r.Hosts, Home: r.Home, Config: r.Config, Blobs: r.Blobs, Notice: r.notice,
			Examine: slices.ContainsFunc(r.Jobs,
				func(j *pipeline.Job) bool { return slices.ContainsFunc(values(j.RunsOn), hosts.IsDevice) }),
		})
		if slices.ContainsFunc(r.pool.Hosts, func(h *hosts.Host) bool { return h.Err == nil }) {
			for _, h := range r.pool.Hosts {
				if h.Err != nil {
					r.notice(fmt.Sprintf("going on without %s, which cannot be reached: %v", h.Name, h.Err))
				}
			}
		}
	})
	return r.pool
}

func (r *run) needOf(j *pipeline.Job) hosts.Need {
	need := hosts.Need{
		Job:          j.Name,
		Capabilities: values(j.RunsOn),
		Devices:      j.Devices,
		Services:     len(j.Services) > 0,
		NoNetwork:    j.NoNetwork,
		Shell:        j.Name == r.Shell,
		Privileged: j.Privileged != nil ||
			slices.ContainsFunc(j.Services, func(s pipeline.Service) bool { return s.Privileged != nil }),
	}
	if len(imagesOf(j)) > 0 && !onHost(j) {
		need.Platform = r.platformOf(j)
	}
	return need
}

// checkHosts finds a job that no host can run before any has begun. One that
// waits for a condition is left for its turn.
func (r *run) checkHosts() error {
	for _, j := range r.jobs {
		if !j.settled && j.Skip == "" && j.flight == nil && !j.Deferred && j.When != pipeline.WhenFailed {
			if err := r.connect().Check(r.needOf(j.Job)); err != nil {
				return err
			}
		}
	}
	return r.life.Err()
}

// place executes a job on a host that fits, and on another if that one is lost.
func (r *run) place(
	ctx context.Context,
	j *jobRun,
	d *description,
	executor *runner.Runner,
	task runner.Task,
) (job.Outcome, error) {
	say := func(text string, slow bool) { executor.Events(job.Waiting{Job: j.Name, Reason: text, Slow: slow}) }
	request := hosts.Request{Need: r.needOf(j.Job), Ahead: j.ahead, Waiting: say}
	request.Holder = cas.HolderOf(r.ID, j.Name)
	if len(r.Hosts) > 1 {
		request.Warm = r.notebook.LastHost(j.Name)
	}
	for {
		lease, err := r.connect().Acquire(ctx, request)
		if err != nil {
			return job.Outcome{}, err
		}
		task.Sandbox = r.sandboxes.Select(task.Spec, lease.Client, "")
		task.Host = lease.Name
		if lease.Address != hosts.Local || len(r.Hosts) > 1 {
			say("on "+lease.Name, true)
		}
		abort, unbind := r.boundByAbort(lease.Life())
		task.Abort = abort
		task.Witness = r.witness(ctx, j, d, lease.Host)
		outcome, err := executor.Execute(lease.Context, task)
		unbind()
		lost, cause := lease.Lost(err)
		lease.Release()
		if !lost || ctx.Err() != nil {
			return outcome, err
		}
		for i, step := range outcome.Result.Steps {
			if step.Status == job.Canceled {
				outcome.Result.Steps[i].Status = job.Lost
			}
		}
		// Whether its step began, no one can say for sure.
		if task.Spec.HasEffects() || task.Shell {
			outcome.Warnings = append(outcome.Warnings,
				"it may have had side effects, and so is not run again on another host")
			return outcome, cause
		} else if r.pool.Check(request.Need) != nil {
			return outcome, cause
		}
		say(cause.Error()+"; moving to another", true)
	}
}

// boundByAbort returns a context that also ends when the run is aborted.
func (r *run) boundByAbort(parent context.Context) (ctx context.Context, unbind func()) {
	if r.Abort == nil {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(r.Abort, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
