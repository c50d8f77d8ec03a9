package server

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/coordinator"
	"github.com/ingot-ci/ingot/internal/fleet/server/metrics"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/seal"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/job"
)

// keepLog has the server log to a file, and returns a function that reads it.
func (f *fixture) keepLog() (read func() string) {
	file, err := os.Create(filepath.Join(f.TempDir(), "log"))
	must(f, err)
	f.Cleanup(func() { _ = file.Close() })
	*f.server.options.Log = *slog.New(slog.NewTextHandler(file, nil))
	return func() string {
		text, err := os.ReadFile(file.Name())
		must(f, err)
		return string(text)
	}
}

// requirePanicLosesRun breaks a part of the server while a run's first job is with an agent.
// It requires that only this run is lost, and that the log has a stack with a text in it.
func (f *fixture) requirePanicLosesRun(damage func(*Server) (mend func()), inStack string) {
	agent := f.start().agent(queue.DefaultPool, "one")
	log := f.keepLog()
	submission := f.prepare("shop", "  a: {run: x}\n  b: {run: x, needs: a, secrets: KEY}\n")
	submission.Secrets = map[string]string{"KEY": "a long enough value"}
	run := f.send(submission)
	lease := f.take(agent, "a")
	mend := damage(f.server)
	must(f, lease.End(f.ctx, job.Passed))
	f.requireEqual(f.requireEnd(run, job.Lost).Error, coordinator.ErrPanicked.Error())
	if !strings.Contains(log(), inStack) {
		f.Errorf("the log lacks the stack: %s", log())
	}

	mend()
	run = f.submit("  c: {run: x, reuse: false}\n")
	f.pass(agent, "c")
	f.requireEnd(run, job.Passed)
}

// A job's secrets are sealed within a transaction, which on SQLite is in yet another goroutine.
var _ = add("APanicWhileAJobIsQueuedLosesOnlyItsRun", func(f *fixture) {
	f.requirePanicLosesRun(func(s *Server) func() {
		whole := *s.keys.sealing
		*s.keys.sealing = seal.Key{}
		return func() { *s.keys.sealing = whole }
	}, "(*Key).SealSecrets")
})

var _ = add("APanicAtAJobsEndLosesOnlyItsRun", func(f *fixture) {
	f.requirePanicLosesRun(func(s *Server) func() {
		whole := *s.counters
		*s.counters = metrics.Counters{}
		return func() { *s.counters = whole }
	}, "CountEnd")
})

// crashReplicas leaves the database as it is after some replicas in a row have taken the runs and been
// killed at once. It returns the leases that the last of them has taken.
func (f *fixture) crashReplicas(times int) (last []record.RunLease) {
	f.stop()
	db, err := database.Open(f.ctx, f.options.Storage.DatabaseAddress())
	must(f, err)
	defer db.Close()
	for range times {
		must(f, db.RunLeases().EndAll(f.ctx))
		last, err = db.RunLeases().Take(f.ctx, time.Minute, 100, true)
		must(f, err)
	}
	must(f, db.RunLeases().EndAll(f.ctx))
	return last
}

var _ = add("ARunThatKillsEachReplicaIsLostAndOthersGoOn", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	fatal := f.submit("  fatal: {run: x, runs-on: nowhere}\n")
	f.awaitEvent(fatal, "has nowhere")
	f.crashReplicas(runs.MaxCrashes)
	f.requireEqual(f.start().requireEnd(fatal, job.Lost).Error, runs.ErrCrashed.Error())

	bystanders := []string{f.submit("  a: {run: x, reuse: false}\n"), f.submit("  a: {run: x, reuse: false}\n")}
	if taken := f.crashReplicas(record.SuspectCrashes + 1); len(taken) != 1 {
		f.Fatalf("a replica has taken %d suspects at once", len(taken))
	}
	f.start().pass(agent, "a", "a")
	for _, run := range bystanders {
		f.requireEnd(run, job.Passed)
	}
})

var _ = add("ARunThatCannotEvenBeConcludedIsLost", func(f *fixture) {
	run := f.start().submit("  fatal: {run: x}\n")
	f.crashReplicas(runs.MaxCrashes + 1)
	f.requireEqual(f.start().requireEnd(run, job.Lost).Error, runs.ErrCrashed.Error())
	f.requireEqual(string(call(f, f.admin, api.ListRuns, api.RunFilter{}).Items[0].Status), "lost")
})

var _ = addWithGit("ACommitThatKillsEachReplicaBecomesARunThatIsLost", func(f *fixture) {
	o := f.start().origin().connect(api.Repository{})
	commit := o.commit("ingot.yml", "jobs: {a: {run: x}}")
	o.awaitTriggers()
	must(f, f.server.db.Write(f.ctx, func(tx database.Tx) error {
		cause := record.Cause{Event: forge.Event{Ref: "refs/heads/main", Commit: commit}}
		_, err := tx.Triggers().Add(f.ctx, "shop", "fatal", cause)
		for range runs.MaxCrashes {
			// Each takes the trigger, with a lease that has ended by the time of the next.
			err = errors.Join(err, errOf(tx.Triggers().Take(f.ctx, -time.Second)))
		}
		return err
	}))
	var run string
	servertest.Eventually(f, func() (err error) {
		run, err = f.server.db.Runs().ByNonce(f.ctx, "shop", "fatal")
		return err
	})
	f.requireEqual(f.requireEnd(run, job.Lost).Error, runs.ErrCrashed.Error())
})
