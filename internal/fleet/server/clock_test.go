package server

import (
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const year = 365 * 24 * time.Hour

var _ = add("ARunFromTheFutureOvertakesNoLaterOne", func(f *fixture) {
	agent := f.start().agent(defaultPool, "one")
	ahead := time.Now().Add(year)
	past := api.Run{ID: history.NewID(ahead), Project: "shop", Scope: "branch", Status: job.Failed, Finished: ahead}
	must(f, f.server.db.Write(f.ctx, func(tx database.Tx) error {
		return failure(tx.AddRun(f.ctx, past, database.Plan{}, nil))
	}))
	// The run that had this turn has expired.
	turn := database.Job{Project: "shop", Scope: "branch", Group: "prod", Turn: history.NewID(ahead.Add(year))}
	must(f, failure(f.server.db.TakeTurn(f.ctx, turn)))

	for range 2 {
		run := f.submit("  deploy: {run: x, concurrency: prod, reuse: false}\n")
		f.pass(agent, "deploy")
		f.ends(run, job.Passed, "deploy=passed")
		f.equal(call(f, f.admin, api.ListRuns, api.RunFilter{}).Items[0].ID, run)
	}
})

var _ = add("TheDeploymentThatEndedLastIsCurrent", func(f *fixture) {
	db := f.start().server.db
	for i, finished := range []time.Time{time.Now().Add(year), time.Now(), time.Now().Add(-year)} {
		id, err := db.NextID(f.ctx, "shop")
		must(f, err)
		d := api.Deployment{
			ID: id, Project: "shop", Environment: "production", Run: fmt.Sprint("run ", i), Release: id,
			Commit: api.Commit{SHA: id}, Status: job.Passed, Cleared: finished, Finished: finished,
		}
		must(f, db.AddDeployment(f.ctx, d))
		must(f, db.Write(f.ctx, func(tx database.Tx) error { return tx.UpdateDeployment(f.ctx, d) }))
	}
	past, err := f.server.rollouts(f.ctx, "shop", "production")
	must(f, err)
	f.equal(past.current()[0].Run+", "+past.previous()[0].Run, "run 2, run 1")
})

var _ = add("AWrongClockDeletesNothing", func(f *fixture) {
	agent := f.start().agent(defaultPool, "one")
	run := f.submit("  a: {run: x}\n")
	f.pass(agent, "a")
	f.ends(run, job.Passed)
	now := time.Now()
	// One replica is years ahead, first by itself for a day, and then beside one that is right.
	for hour := range 24 {
		must(f, f.server.expireAll(f.ctx, now.Add(10*year+time.Duration(hour)*time.Hour)))
	}
	for range 60 {
		must(f, f.server.expireAll(f.ctx, now))
		must(f, f.server.expireAll(f.ctx, now.Add(10*year)))
	}
	call(f, f.admin, api.GetRun, api.RunRef{Run: run})
	f.ends(f.submit("  a: {run: x}\n"), job.Passed, "a=cached")
	deeds, err := f.server.db.Deeds(f.ctx, 0)
	must(f, err)
	f.equal(fmt.Sprint(len(deeds) > 0 && deeds[0].ID == 1), "true")

	// Time that is seen to pass does count.
	for passed := time.Duration(0); passed < defaultRetention+48*time.Hour; passed += 12 * time.Hour {
		must(f, f.server.expireAll(f.ctx, now.Add(passed)))
	}
	f.refused(failure(api.GetRun.Call(f.ctx, f.admin, api.RunRef{Run: run})), connect.CodeNotFound, "no run")
})

var _ = add("WhatAWrongClockHasPutOffComesBack", func(f *fixture) {
	agent := f.start().agent(defaultPool, "one")
	run := f.submit("  a: {run: x, concurrency: prod}\n")
	f.take(agent, "a")
	db := f.server.db
	leased := func() database.Job {
		jobs, err := db.JobsOf(f.ctx, run, database.Leased)
		must(f, err)
		return jobs[0]
	}
	must(f, failure(db.Hold(f.ctx, leased(), year)))
	hourly := pipeline.Schedule{Name: "hourly", Cron: "0 * * * *"}
	must(f, db.PutSchedules(f.ctx, "shop", []database.Schedule{{Schedule: hourly, Due: time.Now().Add(year)}}))

	must(f, db.ShortenLeases(f.ctx, f.server.Lease))
	must(f, f.server.mendSchedules(f.ctx))
	schedules, err := db.Schedules(f.ctx)
	must(f, err)
	if time.Until(leased().Lease) > f.server.Lease || time.Until(schedules[0].Due) > time.Hour {
		f.Errorf("the lease ends at %v, and the schedule is due at %v", leased().Lease, schedules[0].Due)
	}
})
