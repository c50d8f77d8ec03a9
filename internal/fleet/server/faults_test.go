package server

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/backup"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
)

// silence has a job's lease run out.
func (f *fixture) silence(lease *servertest.Lease) {
	f.Helper()
	jobs, err := f.server.db.Queue().InState(f.ctx, lease.Task.Run, record.Leased)
	must(f, err)
	must(f, cmp.Or(failure(f.server.db.JobLeases().Renew(f.ctx, jobs[0], -time.Second)),
		f.server.leases.TakeBackOverdue(f.ctx)))
}

var _ = add("AJobWithoutEffectsIsRequeuedAndItsFirstAgentFenced", func(f *fixture) {
	stale := f.start().agent(queue.DefaultPool, "stale")
	next := f.agent(queue.DefaultPool, "next")
	run := f.submit("  a: {run: x}\n")
	first := f.take(stale, "a")
	must(f, failure(first.Print(f.ctx, 0, "first ")))
	late, err := first.Sign(f.ctx, job.Passed)
	must(f, err)
	f.silence(first)
	f.says(run, "agent stale has stopped answering; it will start again")

	second := f.take(next, "a")
	f.refused(failure(first.Print(f.ctx, 1, "late ")), connect.CodeUnauthenticated, "lease has ended")
	f.refused(failure(api.Complete.Call(f.ctx, first.Client, late)), connect.CodeUnauthenticated, "lease has ended")
	must(f, cmp.Or(failure(second.Print(f.ctx, 0, "second")), second.End(f.ctx, job.Failed)))
	f.equal(f.ends(run, job.Failed).log, "first second")
})

var _ = add("AJobWithEffectsIsLostOnceItHasBegun", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  deploy: {run: x, reuse: false}\n  after: {run: x, needs: deploy}\n")
	f.silence(f.take(agent, "deploy"))
	lease := f.take(agent, "deploy")
	must(f, failure(lease.Print(f.ctx, 0, "")))
	f.silence(lease)
	f.equal(f.ends(run, job.Lost, "deploy=lost", "after=skipped").Error,
		"job deploy is lost, as agent one has stopped answering")
})

var _ = add("NoJobBuildsOnOneThatWasLost", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x, reuse: false, artifacts: out}\n  b: {run: x, needs: a, when: always}\n")
	lease := f.take(agent, "a")
	blob, err := servertest.Put(f.ctx, lease.Client, "", []byte("[]"))
	must(f, cmp.Or(err, failure(lease.Print(f.ctx, 0, ""))))
	end := api.Completion{Outcome: job.Outcome{Status: job.Lost, Result: job.Result{Artifacts: &job.Bundle{}}}}
	end.Outcome.Result.Artifacts.Archive.Digest = blob
	end.Outcome.Result.Artifacts.Listing.Digest = blob
	call(f, lease.Client, api.Complete, end)
	lease = f.take(agent, "b")
	f.equal(fmt.Sprint(lease.Task.Spec.Steps[0].Artifacts, lease.End(f.ctx, job.Passed)), "[] <nil>")
	f.ends(run, job.Lost, "a=lost", "b=passed")
})

var _ = add("ARerunDoesNotGoAheadWithoutItsSecret", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	secret := api.Variable{Project: "shop", Name: "S", Secret: true, Value: "value"}
	call(f, f.admin, api.PutVariable, secret)
	run := f.submit("  a: {run: x, secrets: [S]}\n")
	must(f, f.take(agent, "a").End(f.ctx, job.Failed))
	f.ends(run, job.Failed)
	call(f, f.admin, api.DeleteVariable, secret)
	f.ends(call(f, f.admin, api.Rerun, api.RerunRequest{RunRef: api.RunRef{Run: run}}).Run, job.Failed, "a=failed")
})

var _ = add("ALeaseRunsOutByItself", func(f *fixture) {
	f.options.Lease = 2 * time.Second
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x}\n")
	f.take(agent, "a")
	f.says(run, "agent one has stopped answering")
})

var _ = add("AnAgentThatHangsUpIsOfflineAtOnce", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	awaitIdle := func(want bool) {
		servertest.Eventually(f, func() error {
			if isIdle := f.server.dispatcher.Pollers() == 0; isIdle != want {
				return fmt.Errorf("the dispatcher has not come to idle=%t", want)
			}
			return nil
		})
	}
	ctx, hangUp := context.WithCancel(f.ctx)
	go func() { _, _ = agent.Poll(ctx) }()
	awaitIdle(false)
	hangUp()
	awaitIdle(true)
	f.says(f.submit("  a: {run: x}\n"), "agent one could run it, but its connection broke")
})

var _ = add("AJobThatBreaksEachAgentIsLost", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x}\n")
	for range queue.MaxBreakdowns {
		call(f, f.take(agent, "a").Client, api.Complete, api.Completion{
			Outcome: job.Outcome{Status: job.Lost},
			Error:   "the daemon has died",
		})
	}
	f.equal(f.ends(run, job.Lost).Error, "the daemon has died")
})

var _ = add("ARestartLosesNoRunAndNoLine", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x, reuse: false}\n  b: {run: x, needs: a, reuse: false}\n  c: {run: x, needs: b}\n")
	f.pass(agent, "a")
	lease := f.take(agent, "b")
	for batch := range 3 {
		// The answer to the first may have been lost.
		for range 2 {
			must(f, failure(lease.Print(f.ctx, batch, fmt.Sprint(batch))))
			f.stop()
			f.start()
		}
	}
	f.refused(failure(lease.Print(f.ctx, 4, "gap")), connect.CodeInvalidArgument, "cannot follow")
	must(f, lease.End(f.ctx, job.Passed))
	f.pass(agent, "c")
	f.equal(f.ends(run, job.Passed, "a=passed", "b=passed", "c=passed").log, "012")
})

var _ = add("ACancelOutlastsARestart", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x}\n  b: {run: x, runs-on: rare}\n")
	lease := f.take(agent, "a")
	f.queued(1)
	f.stop()
	db, err := database.Open(f.ctx, f.options.Storage.DatabaseAddress())
	must(f, err)
	must(f, db.Write(f.ctx, func(tx database.Tx) error { return tx.Runs().Cancel(f.ctx, run) }))
	db.Close()
	f.start().queued(0)
	servertest.Eventually(f, func() error { return lease.End(f.ctx, job.Canceled) })
	f.ends(run, job.Canceled, "a=canceled", "b=canceled")
})

var _ = add("ABackupIsRestored", func(f *fixture) {
	const jobs = "  a: {run: x}\n  b: {run: x, needs: a, secrets: [S]}\n"
	agent := f.start().agent(queue.DefaultPool, "one")
	call(f, f.admin, api.PutVariable, api.Variable{Project: "shop", Name: "S", Secret: true, Value: "value"})
	call(f, f.admin, api.PutVariable, api.Variable{Project: "shop", Name: "EMPTY"})
	ended := f.submit(jobs)
	f.pass(agent, "a", "b")
	f.ends(ended, job.Passed)
	underWay := f.submit(jobs)
	f.take(agent, "b")
	var saved bytes.Buffer
	must(f, failure(backup.Write(f.ctx, f.options.Storage, &saved)))
	f.stop()

	key := f.options.Storage.Path("secrets.key")
	if err := backup.Restore(f.ctx, f.options.Storage, bytes.NewReader(saved.Bytes())); err == nil ||
		!strings.Contains(err.Error(), "only into a new one") {
		f.Fatalf("restoring over a server gives %v", err)
	}
	// Each database's backup goes into the other kind.
	f.options.Storage = storage.Location{Home: home.At(f.TempDir())}
	if f.server.options.Storage.Database == "" {
		postgres := servertest.StartPostgres(f, "")
		f.options.Storage.Database = postgres.URL(postgres.Create())
	}
	if backup.Restore(f.ctx, f.options.Storage, bytes.NewReader(saved.Bytes()[:saved.Len()-2048])) == nil {
		f.Fatal("half a backup was restored")
	}
	must(f, backup.Restore(f.ctx, f.options.Storage, &saved))
	if _, err := Open(f.ctx, f.options); err == nil || !strings.Contains(err.Error(), "key of the secrets is missing") {
		f.Fatalf("starting without the key gives %v", err)
	}
	f.options.Storage.KeyFile = key
	f.start()
	defer f.stop()
	f.ends(ended, job.Passed, "a=passed", "b=passed")
	f.ends(underWay, job.Lost)
	run := f.submit(jobs)
	lease := f.take(agent, "b")
	f.equal(lease.Secrets["S"], "value")
	must(f, lease.End(f.ctx, job.Passed))
	f.ends(run, job.Passed, "a=cached")
})

var _ = add("WhatHasExpiredIsDeleted", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	old := f.submit("  a: {run: x}\n")
	f.pass(agent, "a")
	f.ends(old, job.Passed)
	blobs := func() int {
		files, _ := filepath.Glob(f.options.Storage.Path("blobs", "*", "blobs", "sha256", "*"))
		return len(files)
	}
	must(f, f.server.cleaner.ExpireRuns(f.ctx, time.Now()))
	f.ends(f.submit("  a: {run: x}\n"), job.Passed, "a=cached")

	later := time.Now().Add(defaultRetention + 2*time.Hour)
	waiting := f.submit("  b: {run: x}\n")
	must(f, f.server.cleaner.ExpireRuns(f.ctx, later))
	f.refused(failure(api.GetRun.Call(f.ctx, f.admin, api.RunRef{Run: old})), connect.CodeNotFound, "no run")
	f.pass(agent, "b")
	f.ends(waiting, job.Passed)
	before := blobs()
	must(f, f.server.cleaner.ExpireRuns(f.ctx, later))
	f.equal(fmt.Sprint(before > 0, blobs()), "true 0")
})

var _ = add("ALostBlobIsMadeAfresh", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	run := f.submit("  a: {run: x}\n")
	f.pass(agent, "a")
	f.ends(run, job.Passed)
	f.stop()
	must(f, cmp.Or(os.RemoveAll(f.options.Storage.Path("blobs")), os.RemoveAll(f.options.Storage.Path("scratch"))))
	run = f.start().submit("  a: {run: x}\n")
	f.pass(agent, "a")
	f.ends(run, job.Passed, "a=passed")
})

var _ = add("ASourceCannotLeaveItsFolder", func(f *fixture) {
	f.start()
	for _, headers := range [][]tar.Header{
		{{Name: "../escaped"}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: f.options.Storage.Home.Dir}, {Name: "link/escaped"}},
	} {
		var archive bytes.Buffer
		files := tar.NewWriter(&archive)
		for _, header := range headers {
			must(f, files.WriteHeader(&header))
		}
		must(f, files.Close())
		submission := f.prepare("shop", "  a: {run: x}\n")
		submission.Files.Base, _ = servertest.Put(f.ctx, f.admin, "shop", archive.Bytes())
		if ended := f.ends(f.send(submission), job.Lost); !strings.Contains(ended.Error, "out of place") {
			f.Error(ended.Error)
		}
	}
})
