package integration

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/job"
)

func (r *running) memory(field string) megabytes {
	return kibibytes(r.t, regexp.MustCompile(field + `:\s*(\d+) kB`).
		FindStringSubmatch(contentOf(r.t, fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid)))[1])
}

func (f *fleet) client(token string) *api.Client {
	client, err := api.NewClient(f.url, "", cmp.Or(token, strings.TrimSpace(f.server.read(".home/admin-token"))))
	must(f.t, err)
	return client
}

func eachDatabase(b *testing.B, measure func(b *testing.B, name, address string)) {
	b.Run("SQLite", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		measure(b, "SQLite", filepath.Join(b.TempDir(), "ingot.db"))
	})
	b.Run("PostgreSQL", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		postgres := servertest.StartPostgres(b, "")
		measure(b, "PostgreSQL", postgres.URL(postgres.Create()))
	})
}

func percentile(samples []seconds, percent int) seconds {
	slices.Sort(samples)
	return samples[(len(samples)*percent+99)/100-1]
}

// BenchmarkQueuedToStarted reads the times at which the server has stored a job's events.
func BenchmarkQueuedToStarted(b *testing.B) {
	eachDatabase(b, func(b *testing.B, name, address string) {
		f := newFleet(b, "--database", address)
		machine := newMachine(b)
		agent := f.startAgent(machine, "one")
		admin := f.client("")
		var started, running []seconds
		for i := range 101 {
			f.pipeline(fmt.Sprintf("  a: {inputs: [], run: echo %d}\n", i))
			times := map[api.EventKind]time.Time{}
			_, err := servertest.Follow(b.Context(), admin, f.start("run").exits(0).runID(),
				func(event api.Event) bool {
					if event.Kind != api.JobWaiting || event.Text == "on one" {
						times[event.Kind] = event.Time
					}
					return false
				})
			// The first brings the image.
			must(b, err)
			if i > 0 {
				started = append(started, seconds(times[api.JobWaiting].Sub(times[api.JobStarted]).Seconds()))
				running = append(running, seconds(times[api.StepStarted].Sub(times[api.JobStarted]).Seconds()))
			}
			noWorkerIn(b, machine.home())
			machine.awaitQuiet()
		}
		r := under("From queued until a job's worker has started, p95, on "+name, percentile(started, 95), 0.05)
		r.other = "the median: " + percentile(started, 50).String()
		r.print()
		if name == "SQLite" {
			alone("From queued until its first step runs in a container, p95", percentile(running, 95)).print()
			time.Sleep(5 * time.Second)
			r = under("An idle agent's resident memory", agent.memory("VmRSS"), 40)
			r.other = "its daemon: " + machine.daemonMemory("VmRSS").String()
			r.print()
		}
	})
}

// serveJobs has a stand-in take jobs, and end each at once, with a line of log and a signed statement.
func serveJobs(ctx context.Context, agent *servertest.StandIn) error {
	for {
		lease, err := agent.Take(ctx)
		if err == nil {
			_, err = lease.Print(ctx, 0, "a line\n")
		}
		if err == nil {
			err = lease.End(ctx, job.Passed)
		}
		if err != nil {
			return err
		}
	}
}

func BenchmarkTwoThousandStandIns(b *testing.B) {
	const agents, runs, jobsEach = 2000, 40, 100
	eachDatabase(b, func(b *testing.B, name, address string) {
		f := newFleet(b, "--database", address)
		ctx, stop := context.WithCancel(b.Context())
		group, ctx := errgroup.WithContext(ctx)
		defer func() {
			stop()
			_ = group.Wait()
		}()
		token := f.admin("token", "create", "--pool", "default")
		admin := f.client("")
		for i := range agents {
			agent, err := servertest.Register(ctx, f.client(token), api.Registration{Name: fmt.Sprint("stand-in", i)})
			must(b, err)
			group.Go(func() error { return serveJobs(ctx, agent) })
		}
		eventually(b, func() error {
			list, err := api.ListAgents.Call(ctx, admin, api.None{})
			if online := len(slices.DeleteFunc(list.Items, func(a api.AgentState) bool { return !a.Online })); online < agents {
				return fmt.Errorf("%d are online (%w)", online, err)
			}
			return nil
		})

		var developers errgroup.Group
		var starts []func() error
		for i := range runs {
			var jobs strings.Builder
			for k := range jobsEach {
				fmt.Fprintf(&jobs, "  job%d: {run: echo %d}\n", k, i)
			}
			member := f.client(f.admin("token", "create", "--project", fmt.Sprint("project", i%10)))
			submission, err := servertest.Prepare(ctx, member, "", jobs.String(), "content")
			must(b, err)
			starts = append(starts, func() error {
				accepted, err := api.Submit.Call(ctx, member, submission)
				if err != nil {
					return err
				}
				executed := 0
				ended, err := servertest.Follow(ctx, member, accepted.Run, func(event api.Event) bool {
					if event.Kind == api.StepOutput {
						executed++
					}
					return false
				})
				if err == nil && (ended.Status != job.Passed || executed != jobsEach) {
					err = fmt.Errorf("%d jobs were executed in %+v", executed, ended)
				}
				return err
			})
		}
		took := timed(func() {
			for _, start := range starts {
				developers.Go(start)
			}
			must(b, developers.Wait())
		})
		rate := runs * jobsEach / float64(took)
		row{
			work: fmt.Sprintf("%s jobs through %s stand-in agents, on %s", thousands(runs*jobsEach),
				thousands(agents), name),
			ingot:  fmt.Sprintf("%.0f jobs a second", rate),
			target: "200 a second",
			met:    rate >= 200,
		}.print()
		under("The server's peak memory for that", f.process.memory("VmHWM"), 500).print()
	})
}

func fillHistory(ctx context.Context, address string, runs int) error {
	db, err := database.Open(ctx, address)
	if err != nil {
		return err
	}
	defer db.Close()
	const batch = 500
	for done := 0; done < runs && err == nil; done += batch {
		err = db.Write(ctx, func(tx database.Tx) (err error) {
			for i := range batch {
				began := time.Now().Add(-time.Duration(runs-done-i) * time.Second)
				run := record.Run{
					ID:       history.NewID(began),
					Project:  "shop",
					Scope:    "branch",
					Status:   job.Passed,
					Started:  began,
					Finished: began,
				}
				charge := record.RunLease{Run: run.ID}
				end := record.Completion{Outcome: job.Outcome{Name: "a", Status: job.Passed}}
				_, failure := tx.Runs().Add(ctx, run, record.Plan{Submission: record.Submission{Nonce: run.ID}}, nil)
				err = cmp.Or(err, failure, tx.Jobs().RecordEnd(ctx, charge, record.JobEnd{Completion: end}),
					tx.Cache().PutEntry(ctx, "shop", run.ID, []byte("{}")), tx.AuditLog().Add(ctx, "someone", "submit run", run.ID),
					tx.Runs().Finish(ctx, charge, run, false))
			}
			return err
		})
	}
	return err
}

// BenchmarkLongHistory times all from a run's submission until a stand-in has its job.
func BenchmarkLongHistory(b *testing.B) {
	const runs = 100_000
	eachDatabase(b, func(b *testing.B, name, address string) {
		f := newFleet(b, "--database", address)
		ctx := b.Context()
		admin := f.client("")
		agent, err := servertest.Register(ctx, f.client(f.admin("token", "create", "--pool", "default")),
			api.Registration{Name: "stand-in"})
		must(b, err)
		count := 0
		claim := func() (took seconds) {
			count++
			submission, err := servertest.Prepare(ctx, admin, "shop", fmt.Sprintf("  a: {run: echo %d}\n", count),
				"content")
			must(b, err)
			var accepted api.Accepted
			var lease *servertest.Lease
			took = timed(func() {
				accepted, err = api.Submit.Insist(ctx, admin, patience, submission)
				if err == nil {
					lease, err = agent.Take(ctx)
				}
			})
			must(b, err)
			must(b, lease.End(ctx, job.Passed))
			_, err = servertest.Follow(ctx, admin, accepted.Run, func(api.Event) bool { return false })
			must(b, err)
			return took
		}
		empty := median(201, claim)
		f.process.kill()
		must(b, fillHistory(ctx, address, runs))
		f.server.startServer("--listen", strings.TrimPrefix(f.url, "http://"), "--database", address)
		compare(fmt.Sprintf("From a run's submission to its job's claim, with %s runs in the history, on %s",
			thousands(runs), name), median(201, claim), "a new server", empty).atMost(1.25).print()
	})
}
