package integration

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/job"
)

// viewer is an admin who has signed in to the page of a server, which does not limit requests.
type viewer struct {
	*fleet
	browser *http.Client
	args    []string
}

func newViewer(b *testing.B, address string) *viewer {
	jar, _ := cookiejar.New(nil)
	v := &viewer{browser: &http.Client{Jar: jar}, args: []string{"--database", address, "--rate", "1000000"}}
	v.fleet = newFleet(b, v.args...)
	response, err := v.browser.PostForm(v.url+"/sign-in", url.Values{
		"token": {strings.TrimSpace(v.server.read(".home/admin-token"))},
	})
	must(b, err)
	must(b, response.Body.Close())
	return v
}

// open times a page, which must have a text.
func (v *viewer) open(path, text string) seconds {
	var page []byte
	took := timed(func() {
		response, err := v.browser.Get(v.url + path)
		must(v.t, err)
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		must(v.t, err)
	})
	if !bytes.Contains(page, []byte(text)) {
		v.t.Fatalf("%s lacks %q:\n%.3000s", path, text, page)
	}
	return took
}

// restart also takes away all that the server has noted beside its database and its blobs.
func (v *viewer) restart() {
	v.process.kill()
	v.browser.CloseIdleConnections()
	must(v.t, os.RemoveAll(filepath.Join(v.server.home(), "server", "scratch")))
	v.process, _ = v.server.startServer(append([]string{"--listen", strings.TrimPrefix(v.url, "http://")},
		v.args...)...)
}

// fillList makes the oldest 100 runs the only ones that are failed, manual, of the branch release and of the project shop.
// Each later one is so in all but one respect, which leaves no index of one column a short way to them.
func fillList(ctx context.Context, address string, runs int) error {
	db, err := database.Open(ctx, address)
	if err != nil {
		return err
	}
	defer db.Close()
	const batch = 100
	first := time.Now().Add(-time.Duration(runs) * time.Second)
	for done := 0; done < runs && err == nil; done += batch {
		err = db.Write(ctx, func(tx database.Tx) (err error) {
			for i := done; i < done+batch && err == nil; i++ {
				began := first.Add(time.Duration(i) * time.Second)
				run := record.Run{
					ID:       history.NewID(began),
					Project:  "shop",
					Scope:    "branch",
					Status:   job.Failed,
					Started:  began,
					Finished: began,
					Event:    "manual",
					Commit:   record.Commit{Branch: "release", Title: "A change"},
				}
				switch {
				case i < batch:
				case i%4 == 0:
					run.Project = "other"
				case i%4 == 1:
					run.Status = job.Canceled
				case i%4 == 2:
					run.Commit.Branch = fmt.Sprint("topic", i/20)
				default:
					run.Event = "push"
				}
				_, err = tx.Runs().Add(ctx, run, record.Plan{Submission: record.Submission{Nonce: run.ID}}, nil)
			}
			return err
		})
	}
	return cmp.Or(err, db.Projects().Add(ctx, "shop"), db.Projects().Add(ctx, "other"))
}

func BenchmarkRunList(b *testing.B) {
	const few, many = 100, 100_000
	eachDatabase(b, func(b *testing.B, name, address string) {
		another := filepath.Join(b.TempDir(), "ingot.db")
		if name == "PostgreSQL" {
			postgres := servertest.StartPostgres(b, "")
			another = postgres.URL(postgres.Create())
		}
		must(b, cmp.Or(fillList(b.Context(), address, many), fillList(b.Context(), another, few)))
		long := newViewer(b, address)
		short := newViewer(b, another)
		for _, list := range []struct{ what, query, text string }{
			{"no filter", "", "A change"},
			{"one filter", "?ref=release", "A change"},
			{
				"four filters that only the oldest pass", "?project=shop&status=failed&ref=release&event=manual",
				"A change",
			},
			{"a filter that none passes", "?status=waiting", "</html>"},
		} {
			took := medians(201, func() seconds { return long.open("/runs"+list.query, list.text) },
				func() seconds { return short.open("/runs"+list.query, list.text) })
			compare(fmt.Sprintf("The page that lists runs, with %s runs and %s, on %s", thousands(many), list.what,
				name), took[0], "with 100 runs", took[1]).atMost(1.25).print()
		}
	})
}

// BenchmarkLongLog opens a job's page as the first request of a server that has just started.
func BenchmarkLongLog(b *testing.B) {
	// An agent's batches are of about this size.
	const lines, batchSize = 1_000_000, 384 << 10
	text := make([]byte, 0, 100*lines)
	for i := 1; i <= lines; i++ {
		text = fmt.Appendf(text, "\x1b[32mok\x1b[0m line %07d %x %x\n", i,
			fmt.Sprintf("%018x", uint64(i)*0x9e3779b97f4a7c15), fmt.Sprintf("%019d", i*7919))
	}
	eachDatabase(b, func(b *testing.B, name, address string) {
		v := newViewer(b, address)
		ctx := b.Context()
		admin := v.client("")
		agent, err := servertest.Register(ctx, v.client(v.admin("token", "create", "--pool", "default")),
			api.Registration{Name: "stand-in"})
		must(b, err)
		submit := func() string {
			submission, err := servertest.Prepare(ctx, admin, "shop", "  a: {run: x}\n", "content")
			must(b, err)
			accepted, err := api.Submit.Insist(ctx, admin, patience, submission)
			must(b, err)
			return accepted.Run
		}
		measure := func(kind, run string) {
			page := api.JobPage(run, "a")
			cold := func(path, text string) seconds {
				return median(3, func() seconds {
					v.restart()
					return v.open(path, text)
				})
			}
			r := under(fmt.Sprintf("The page of %s with a log of 100 MB, from a cold server, on %s", kind, name),
				cold(page, "line 1000000"), 0.5)
			r.other = "at a line in the middle: " + cold(page+"&part=1-1&line=500000", "line 0500000").String()
			r.print()
			r = alone("A search of all that log",
				v.open(page+"&q=LINE+0999000", fmt.Sprintf("%x", fmt.Sprintf("%019d", int64(999_000*7919)))))
			r.other = "the server's peak memory: " + v.process.memory("VmHWM").String()
			r.print()
		}
		ended := func(run string) string {
			_, err := servertest.Follow(ctx, admin, run, func(api.Event) bool { return false })
			must(b, err)
			return run
		}

		run := submit()
		lease, err := agent.Take(ctx)
		must(b, err)
		for batch, piece := range slices.Collect(slices.Chunk(text, batchSize)) {
			_, err := lease.Print(ctx, batch, string(piece))
			must(b, err)
		}
		measure("a running job", run)
		end, err := lease.Sign(ctx, job.Passed)
		must(b, err)
		end.Outcome.Result.Steps[0].Log, err = lease.Upload(ctx, text)
		must(b, err)
		_, err = api.Complete.Insist(ctx, lease.Client, patience, end)
		must(b, err)
		measure("a job that has ended", ended(run))
		measure("a cached job", ended(submit()))
	})
}
