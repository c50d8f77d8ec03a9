package agent

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/sandbox/selector"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// patience is how long a job carries on without its server.
const patience = time.Hour

// The causes for which a job stops.
var (
	errCanceled  = errors.New("the job was cancelled")
	errDismissed = errors.New("was stopped")
)

// worker executes one job.
type worker struct {
	briefing
	task     *api.Task
	mirror   api.Mirror
	reporter *reporter
	// pool is nil for a host job.
	pool      *hosts.Pool
	uploads   *shared.Uploads
	sandboxes *selector.Selector
}

// Work executes the job that a listener describes on input. What it writes to diary goes into the agent's log.
func Work(ctx context.Context, input io.Reader, diary io.Writer) (err error) {
	w := &worker{}
	lines := bufio.NewReader(input)
	line, err := lines.ReadBytes('\n')
	err = cmp.Or(err, json.Unmarshal(line, &w.briefing))
	if err != nil {
		return fault.Mistake(errors.New("only an agent starts a worker"), "")
	}
	w.task = &w.Assignment.Task
	w.mirror = api.Mirror{Project: w.task.Project, Patience: patience}
	w.mirror.Client, err = api.NewClient(w.Servers, w.Authority, w.Assignment.Credential)
	if err != nil {
		return err
	}
	w.mirror.Store, err = cas.Open(w.Home.Store())
	if err != nil {
		return w.decline(ctx, diary, err)
	}
	lease, err := w.mirror.Store.Lease(rand.Text())
	if err != nil {
		return w.decline(ctx, diary, err)
	}
	defer w.trim(ctx)
	defer lease.Release()

	// A job that is cancelled is still reported on. One whose lease or listener is gone is not.
	leased, endLease := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endLease(nil)
	defer context.AfterFunc(ctx, func() { endLease(errDismissed) })()
	running, stop := context.WithCancelCause(leased)
	defer stop(nil)
	go func() {
		for _, err := lines.ReadBytes('\n'); err == nil; _, err = lines.ReadBytes('\n') {
			stop(errCanceled)
		}
		endLease(errDismissed)
	}()
	w.reporter, err = startReporter(leased, w.mirror, &w.Assignment, stop, endLease)
	if err != nil {
		return w.decline(ctx, diary, err)
	}
	end, err := w.carryOut(leased, running)
	// A lease that ends with the outcome is no failure.
	if err != nil && leased.Err() != nil {
		err = context.Cause(leased)
	}
	reason := "is done with it"
	if errors.Is(err, errDismissed) {
		reason = errDismissed.Error()
	} else if err != nil {
		reason = "has failed: " + w.mirror.Explain(err).Error()
	}
	if w.pool != nil {
		w.sandboxes.Release()
		w.pool.Close(running, len(w.Assignment.Secrets) > 0)
	}
	w.release(ctx, reason)
	if err != nil {
		_, _ = fmt.Fprintln(diary, "it gives up the job, as it", reason)
	} else {
		_, _ = fmt.Fprintln(diary,
			strings.TrimSuffix(fmt.Sprintf("the job has ended as %s: %s", end.Outcome.Status, end.Error), ": "))
	}
	if leased.Err() == nil && (err != nil || end.Error != "") {
		return ErrBrokeDown
	}
	return nil
}

// release ends the lease. The reason continues "agent NAME".
func (w *worker) release(ctx context.Context, reason string) {
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_, _ = api.Release.Insist(parting, w.mirror.Client, time.Second, api.LeaveRequest{Reason: reason})
}

// decline gives back a job that this machine cannot begin, as on a full disk. Those who follow the run see the cause.
func (w *worker) decline(ctx context.Context, diary io.Writer, cause error) error {
	reason := "cannot begin it: " + cause.Error()
	w.release(ctx, reason)
	_, _ = fmt.Fprintln(diary, "it gives up the job, as it", reason)
	return ErrBrokeDown
}

// carryOut hands in the job's outcome, and then shares its steps and cache mounts.
func (w *worker) carryOut(leased, running context.Context) (api.Completion, error) {
	w.uploads = shared.NewUploads(running)
	w.sandboxes = selector.New(running, w.uploads)
	outcome, err := w.execute(running, leased)
	end := api.Completion{Outcome: outcome, Uploading: w.pool != nil}
	if err != nil && errors.Is(context.Cause(running), errCanceled) {
		end.Outcome.Status = job.Canceled
		end.Outcome.Failure = nil
	} else if err != nil {
		hidden := secret.ForLogs(slices.Collect(maps.Values(w.Assignment.Secrets)))
		end.Outcome.Status = job.Lost
		end.Outcome.Failure = nil
		end.Error = hidden.Mask(fmt.Sprintf("agent %s has failed at job %s: %v", w.Agent, w.task.Spec.Name,
			w.mirror.Explain(err)))
		end.Fix = fault.Fix(err)
		if fault.IsDiskFull(err) {
			end.Fix = "make room on the disk of agent " + w.Agent
		}
	}
	end.Outcome.Result.Host = w.Agent
	err = w.mirror.Send(leased, func(int64) {}, api.BlobsOf(&end.Outcome)...)
	if err == nil {
		err = w.reporter.finish(leased)
	}
	if err == nil {
		_, err = api.Complete.Insist(leased, w.mirror.Client, patience, end)
	}
	if err == nil {
		w.uploads.Finish()
	}
	return end, err
}

// execute gives a job that is cancelled its grace. One whose lease has ended gets none, as another agent may have it by now.
func (w *worker) execute(ctx, leased context.Context) (outcome job.Outcome, err error) {
	t := w.task
	store := w.mirror.Store
	spec := t.Spec.Spec
	w.reporter.add(job.Waiting{Reason: "on " + w.Agent, Slow: true})
	if err := w.mirror.Fetch(ctx, t.Inputs...); err != nil {
		return outcome, err
	}
	key, err := signing.Parse(w.Key)
	if err != nil {
		return outcome, err
	}
	// One home may work for several servers, whose projects may have the same names.
	namespace := t.Namespace()
	inHome := t.Namespace()
	inHome.Project = t.Server + " " + t.Project
	executor := &runner.Runner{
		Run:          t.Run,
		Blobs:        store,
		NoCache:      t.NoCache,
		Secrets:      w.Assignment.Secrets,
		HostLoopback: w.Config.HostLoopback,
		Cache:        cache.New(store, inHome),
		Events:       w.reporter.add,
		Cold:         t.Cold,
	}
	task := runner.Task{
		Spec:     spec,
		Host:     w.Host.Name,
		Source:   t.Source,
		Archives: t.Archives,
	}
	task.Abort = leased
	circumstances := attest.Circumstances{Environment: t.Environment, BuildMounts: t.BuildMounts, Images: t.Images}
	for _, need := range t.Needs {
		circumstances.Needs = append(circumstances.Needs, attest.Need(need))
	}
	if spec.Sandbox.Host {
		circumstances.Host = evidence.Host{Host: hosts.Local, Executor: evidence.Bare}
		circumstances.HostLoopback = true
		task.Sandbox = w.sandboxes.Select(spec, nil, w.Folder)
		err = os.MkdirAll(w.Folder, 0o700)
	} else {
		var host *hosts.Host
		host, err = w.connect(ctx)
		if err != nil {
			return outcome, err
		}
		var unbind func()
		ctx, unbind = host.Bound(ctx)
		defer unbind()
		task.Abort, unbind = host.Bound(leased)
		defer unbind()
		defer func() {
			if lost, cause := host.Lost(err); lost {
				err = cause
			}
		}()
		task.Sandbox = w.sandboxes.Select(spec, host.Client, w.Folder)
		circumstances.Host = host.Describe(ctx)
		circumstances.HostLoopback = host.SharesNetwork()
		executor.Shared, err = shared.Open(shared.Options{
			Address:   "of the server",
			Storage:   serverCache{w.mirror},
			Namespace: namespace,
			Blobs:     store,
			Signer:    key,
			Timeout:   w.Config.SharedCacheTimeout,
			Events:    w.reporter.add,
		})
	}
	if err == nil {
		err = w.reporter.begin(ctx)
	}
	if err != nil {
		return outcome, err
	}
	attestor := attest.New(attest.Options{
		Key:       key,
		Blobs:     store,
		Run:       t.Run,
		Namespace: namespace,
		Runner:    attest.Runner(w.Agent, key, w.Config),
		Secrets:   slices.Collect(maps.Values(w.Assignment.Secrets)),
		Request:   func() (evidence.Request, error) { return t.Request, nil },
	})
	circumstances.Started = time.Now()
	task.Witness = attestor.Witness(ctx, spec, func() attest.Circumstances { return circumstances })
	return executor.Execute(ctx, task)
}

func (w *worker) connect(ctx context.Context) (*hosts.Host, error) {
	w.pool = hosts.Open(ctx, hosts.Options{
		Hosts: []home.Host{w.Host}, Home: w.Home, Config: w.Config, Blobs: w.mirror.Store,
		Notice: func(message string) { w.reporter.add(job.Waiting{Reason: message, Slow: true}) },
	})
	return w.pool.Hosts[0], w.pool.Hosts[0].Err
}

// trim keeps the store to its budget where no daemon of this home has seen the job.
func (w *worker) trim(ctx context.Context) {
	if w.pool == nil || w.Host.Address != hosts.Local {
		_, _ = budget.Disk{Store: w.mirror.Store}.Trim(ctx, budget.Policy{Limit: w.Config.DiskBudget})
	}
}
