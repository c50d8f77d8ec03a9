package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// follower shows a server's run as if it were running here.
type follower struct {
	*work
	run      string
	show     func(job.Event)
	started  map[string]*transcript
	outcomes map[string]job.Outcome
	// troubled is true from when the server has said that it has no room until it no longer does.
	troubled bool
}

// follow shows a run from its start to its end. If the run is this command's own, an interruption cancels it.
func (a *app) follow(ctx context.Context, w *work, id string, own bool) error {
	if !history.IsID(id) {
		return fmt.Errorf("the server has named the run %.100q, which is no id", id)
	}
	w.server.Patience = atLength
	following, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		// A terminal that closes is no wish to stop.
		if own && !errors.Is(context.Cause(ctx), errHungUp) {
			timer := time.AfterFunc(exitWithin-time.Second, stop)
			if _, err := api.Cancel.Insist(following, w.server.Client, briefly, api.RunRef{Run: id}); err == nil ||
				!api.IsPassing(err) || !timer.Stop() {
				return
			}
		}
		stop()
	})()

	progress := a.progress(w.cmd, w.jobs)
	f := &follower{work: w, run: id, started: map[string]*transcript{}, outcomes: map[string]job.Outcome{}}
	f.show = func(event job.Event) {
		w.observe(event)
		progress.Handle(event)
	}
	f.show(job.Notice{Message: fmt.Sprintf("run %s of %s is on %s", id, w.server.Project, w.server.Server())})
	ended, err := f.listen(following)
	progress.Close()
	if err != nil {
		a.screen.Notice(fmt.Sprintf("the run may still be going; `ingot attach %s` follows it, and `ingot cancel %[1]s` stops it", id))
		return w.server.Explain(err)
	}

	record := history.Record{
		ID:       id,
		Status:   ended.Status,
		Started:  ended.Started,
		Duration: ended.Finished.Sub(ended.Started),
		Error:    ended.Error,
	}
	for _, j := range w.jobs {
		outcome := f.outcomes[j.Name]
		outcome.Name, outcome.Status = j.Name, cmp.Or(outcome.Status, job.Skipped)
		record.Jobs = append(record.Jobs, outcome)
	}
	if ctx.Err() == nil {
		err = w.server.Explain(cmp.Or(w.deliver(ctx, record.Jobs...), f.exportEvidence(ctx, ended.Evidence)))
	}
	return a.present(ctx, w, record, cmp.Or(err, verdictOf(ended)))
}

// verdictOf returns the error that the same run would have ended with here.
func verdictOf(run *api.Run) error {
	switch {
	case run.Status == job.Passed:
		return nil
	case run.Status == job.Failed && !run.Mistake:
		return exitFailed
	case run.Status == job.Canceled:
		return exitInterrupted
	case run.Mistake:
		return fault.Mistake(errors.New(run.Error), run.Fix)
	case run.Fix == "" && fault.IsDiskFull(errors.New(run.Error)):
		// Without a fix of its own, the error would be taken for one of this machine's disk.
		return fault.WithFix(errors.New(run.Error),
			"have the server's admin make room, and then run `ingot rerun "+run.ID+"`")
	}
	return fault.WithFix(errors.New(run.Error), run.Fix)
}

func (f *follower) listen(ctx context.Context) (*api.Run, error) {
	for cursor := (api.Cursor{Run: f.run}); ; {
		var news api.News
		away := false
		asked := time.Now()
		err := api.Retry(ctx, atLength, func() (err error) {
			news, err = api.Follow.Call(ctx, f.server.Client, cursor)
			if api.IsPassing(err) && !away && ctx.Err() == nil {
				f.show(job.Notice{
					Message: f.server.Explain(err).Error() + "; the run goes on, and this keeps trying",
					Warning: true,
				})
				away = true
			}
			return err
		})
		if err == nil {
			f.showTrouble(news.Trouble)
			err = f.server.Fetch(ctx, shownBlobs(news.Events)...)
		}
		for _, event := range news.Events {
			if err == nil {
				err = f.handle(ctx, event)
			}
		}
		cursor.After = news.Next
		if err != nil || news.Ended != nil {
			return news.Ended, err
		}
		time.Sleep(api.FollowPause - time.Since(asked))
	}
}

// showTrouble tells when the server runs out of room, and when that is over.
func (f *follower) showTrouble(trouble string) {
	switch {
	case trouble != "" && !f.troubled:
		f.show(job.Notice{Message: trouble + "; the run waits until the server's admin has made room", Warning: true})
	case trouble == "" && f.troubled:
		f.show(job.Notice{Message: "the server has room again"})
	}
	f.troubled = trouble != ""
}

// shownBlobs returns what the summary and `ingot logs` read of the jobs that have ended.
func shownBlobs(events []api.Event) (blobs []digest.Digest) {
	for _, event := range events {
		if event.Outcome == nil {
			continue
		}
		outcome := *event.Outcome
		result := &outcome.Result
		for _, bundle := range []**job.Bundle{&result.Artifacts, &result.Reports} {
			if *bundle != nil && (outcome.Failure == nil || bundle == &result.Artifacts) {
				blobs = append(blobs, (*bundle).Listing.Digest)
				*bundle = nil
			}
		}
		result.Image = nil
		result.Evidence = nil
		blobs = append(blobs, api.BlobsOf(&outcome)...)
	}
	return blobs
}

func (f *follower) handle(ctx context.Context, event api.Event) (err error) {
	local := event.Local()
	started := f.started[event.Job]
	switch e := local.(type) {
	case nil:
		return nil
	case job.Started:
		f.started[e.Job] = &transcript{blobs: f.state.blobs, names: e.Steps}
	case job.Waiting:
		// A job that is cached has no start, but may still push.
		if started == nil {
			local = job.Notice{Message: e.Job + ": " + e.Reason}
		} else if event.Kind == api.JobRequeued {
			f.show(job.Notice{Message: e.Job + ": " + e.Reason, Warning: true})
			err = started.loseAttempt()
		}
	case job.Ended:
		if started != nil {
			err = started.complete(&e.Outcome)
		} else if e.Outcome.Cached {
			err = f.replay(ctx, &e.Outcome)
		}
		f.outcomes[event.Job] = e.Outcome
	default:
		if started != nil {
			err = started.note(local)
		}
	}
	f.show(local)
	return err
}

func (f *follower) replay(ctx context.Context, outcome *job.Outcome) error {
	started := job.Started{Job: outcome.Name}
	for _, step := range outcome.Result.Steps {
		started.Steps = append(started.Steps, step.Name)
	}
	f.show(started)
	replayer := runner.Runner{Blobs: f.state.blobs, Secrets: f.options.Secrets, Events: f.show}
	_, err := replayer.Replay(ctx, &job.Spec{Name: outcome.Name}, &outcome.Result)
	return err
}

func (f *follower) exportEvidence(ctx context.Context, blob digest.Digest) error {
	if f.evidence.dir == "" || blob == "" {
		return nil
	}
	var envelopes api.Envelopes
	err := f.server.Fetch(ctx, blob)
	data, readErr := f.state.blobs.Get(blob)
	err = cmp.Or(err, readErr, json.Unmarshal(data, &envelopes))
	if err != nil {
		return err
	}
	bundle := evidence.Bundle{}
	for _, name := range slices.Sorted(maps.Keys(envelopes)) {
		bundle[name] = []byte(envelopes[name])
		if !filepath.IsLocal(name) || !strings.HasSuffix(name, ".json") {
			return fmt.Errorf("the server has sent evidence under the name %.100q", name)
		}
	}
	return attest.Export(bundle, f.evidence.dir)
}

// recall fills in what showing a run takes, for one that this command has not planned.
func (w *work) recall(ctx context.Context, id string) (api.Run, error) {
	detail, err := api.GetRun.Insist(ctx, w.server.Client, briefly, api.RunRef{Run: id})
	if err != nil {
		return detail.Run, w.server.Explain(err)
	}
	plan, _ := detail.Definition.Load()
	w.server.Project = detail.Project
	w.plan = plan
	w.jobs = make([]*pipeline.Job, len(detail.Jobs))
	for i, name := range detail.Jobs {
		w.jobs[i] = plan.Job(name)
		if w.jobs[i] == nil {
			return detail.Run, fmt.Errorf("the pipeline of run %s needs a newer ingot", id)
		}
	}
	return detail.Run, nil
}
