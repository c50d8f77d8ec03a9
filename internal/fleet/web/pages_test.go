package web

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// hostile is a text that must never reach a page unescaped.
const hostile = `"'><hostile>`

// testSite serves the pages over a fake API, which has one fixed response for each route. It reaches states that the
// integration test in a browser does not.
type testSite struct {
	t         *testing.T
	responses map[string][]byte
	// requests holds the body of the last request to each route.
	requests map[string]string
	pages    http.Handler
}

func newTestSite(t *testing.T) *testSite {
	site := &testSite{t: t, responses: map[string][]byte{}, requests: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(site.serveAPI))
	t.Cleanup(server.Close)
	client, err := api.NewClient(server.URL, "", "")
	if err != nil {
		t.Fatal(err)
	}
	site.pages = New(Options{URL: "http://example.com", API: client, Log: slog.Default()})
	setResponse(site, api.View, api.Viewer{
		Name: hostile,
		Projects: []api.Membership{
			{Project: "shop", Role: api.Member, Repository: "javascript:alert(1)", Trouble: hostile},
		},
	})
	return site
}

func (ts *testSite) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	ts.requests[r.URL.Path] = string(body)
	response, isSet := ts.responses[r.URL.Path]
	if !isSet {
		response = []byte("{}")
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(response)
}

// setResponse makes the fake API answer each call of a method with a response.
func setResponse[Request, Response any](site *testSite, method api.Method[Request, Response], response Response) {
	site.responses[method.Path], _ = json.Marshal(response)
}

// checkPage requests a page, with a posted form unless that is nil, and checks that the page contains each text. A text
// that starts with "!" must be absent instead.
func (ts *testSite) checkPage(path string, form url.Values, texts ...string) {
	ts.t.Helper()
	req := newRequest(path, form)
	req.AddCookie(&http.Cookie{Name: sessionCookie, Value: base64.RawURLEncoding.EncodeToString([]byte("session"))})
	response := httptest.NewRecorder()
	ts.pages.ServeHTTP(response, req)

	page := response.Body.String()
	isUnsafe := strings.Contains(page, "<hostile") || strings.Contains(page, `="javascript:`)
	if response.Code >= http.StatusInternalServerError || isUnsafe {
		ts.t.Fatalf("%s gives %d:\n%s", path, response.Code, page)
	}
	for _, text := range texts {
		text, wantAbsent := strings.CutPrefix(text, "!")
		if strings.Contains(html.UnescapeString(page), text) == wantAbsent {
			ts.t.Errorf("%s: want %q to be absent: %v\n%s", path, text, wantAbsent, page)
		}
	}
}

func TestForksRunIsHeld(t *testing.T) {
	site := newTestSite(t)
	run := api.Run{
		ID:      "r",
		Project: "shop",
		Scope:   "fork",
		Status:  api.Running,
		Held:    true,
		Commit:  api.Commit{Verified: true, SHA: "abc", Number: 7, Author: hostile, Link: "javascript:alert(1)"},
	}
	setResponse(site, api.GetJobs, api.RunState{
		Run:  run,
		Jobs: []api.JobState{{Node: api.Node{Name: "a"}, Status: api.Waiting}},
	})
	setResponse(site, api.GetRun, api.RunDetail{Run: run})
	site.checkPage("/runs/r", nil, "comes from a fork", `action="/runs/r/approve"`, `href="/runs/r/reject"`, "ref=%237",
		"!ZgotmplZ", "data-live")
	site.checkPage("/runs/r/reject", nil, "Reject this run?")
	if site.requests[api.Decide.Path] != "" {
		t.Error("showing the confirmation has sent a decision")
	}
	site.checkPage("/runs/r/reject", url.Values{"comment": {"no"}})
	if got := site.requests[api.Decide.Path]; got != `{"run":"r","job":"","reject":true,"comment":"no"}` {
		t.Errorf("the API got %s", got)
	}

	run.Status = job.Canceled
	run.Error = hostile
	run.Commit.Link = "https://forge.example.com/7"
	setResponse(site, api.GetJobs, api.RunState{Run: run})
	site.checkPage("/runs/r", nil, "Approve and run", `href="https://forge.example.com/7"`, "!comes from a fork",
		"!data-live")
	run.Commit.Verified = false
	run.Problems = []api.Problem{
		{Position: pipeline.Position{File: hostile, Line: 3, Column: 4}, Message: hostile, Fix: hostile},
	}
	setResponse(site, api.GetJobs, api.RunState{Run: run})
	site.checkPage("/runs/r", nil, "has 1 problem", hostile+":3:4", "!forge.example.com", "!/rerun")
}

func TestRefusedAndExpiredJob(t *testing.T) {
	site := newTestSite(t)
	deployment := &api.Deployment{
		Environment: hostile,
		Status:      api.Refused,
		Verdicts:    []api.Verdict{{Rule: "tests", Subject: hostile, Reason: "2 failed"}},
	}
	outcome := &job.Outcome{
		Status:  job.Failed,
		Failure: &job.Failure{Message: hostile},
		Why:     []string{hostile},
		Result:  job.Result{Outputs: map[string]string{hostile: hostile}},
	}
	setResponse(site, api.GetJobs, api.RunState{
		Run:  api.Run{ID: "r", Project: "shop"},
		Jobs: []api.JobState{{Node: api.Node{Name: "a"}, Status: job.Failed, Outcome: outcome, Deployment: deployment}},
	})
	setResponse(site, api.GetLog, api.Log{
		Parts: []api.LogPart{{ID: "a2", Attempt: 2, Lines: 9, Expired: true}, {ID: "db", Name: hostile, Service: true}},
	})
	setResponse(site, api.ListFiles, api.FileList{Total: 3, Files: []api.File{{Path: hostile, Link: hostile}}})
	setResponse(site, api.GetProvenance, api.Provenance{Problem: "its agent was revoked", Key: "k"})
	site.checkPage("/runs/r/job?name=a&artifacts=1", nil,
		"Refused", hostile+": 2 failed", "attempt 2", "This log has expired", "artifacts=2&name=a", "Not verified",
		"Claims the key", "!path=")
	site.checkPage("/runs/r", nil, "Refused", "See why")
	site.checkPage(link("/deploy", "project", "shop", "name", "production", "from", hostile, "run", "r"), nil,
		"has not been deployed there", "!Promote")
}

func TestStartKeepsWhatWasTyped(t *testing.T) {
	site := newTestSite(t)
	setResponse(site, api.GetForm, api.StartForm{Jobs: []api.Node{{Name: "a"}}, Parameters: []pipeline.Parameter{
		{Name: "note", Default: new("usual"), Description: hostile},
		{Name: "count", Type: "number"},
		{Name: "quick", Type: "boolean", Default: new("false")},
	}})
	setResponse(site, api.Start, api.Accepted{Problems: []api.Problem{{Message: "count is missing"}}})
	site.checkPage("/start?project=shop", nil, `value="usual"`, `value="false" selected`, `type="number"`)

	form := url.Values{
		"nonce":       {"n"},
		"param.note":  {""},
		"param.count": {""},
		"param.quick": {"true"},
		"preset":      {"note", "quick"},
		"job":         {"a"},
	}
	site.checkPage("/start?project=shop&ref=v1", form,
		"count is missing", "!usual", `value="true" selected`, `value="a" checked`)
	const want = `{"project":"shop","ref":"v1","nonce":"n","parameters":{"note":"","quick":"true"},"jobs":["a"]}`
	if got := site.requests[api.Start.Path]; got != want {
		t.Errorf("the API got %s", got)
	}
}

func TestRunsArePaged(t *testing.T) {
	site := newTestSite(t)
	runs := make([]api.Run, runsPerPage+1)
	runs[runsPerPage-1].ID = "last"
	runs[runsPerPage].ID = "beyond"
	setResponse(site, api.ListRuns, api.RunList{Items: runs})
	site.checkPage("/runs?project=shop&status=failed", nil, "/runs?before=last&project=shop&status=failed", "!beyond",
		"in trouble")
}
