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

const hostile = `"'><hostile>`

// standIn is an API with one answer for each route. It shows the states that the test in a browser does not reach.
type standIn struct {
	t       *testing.T
	answers map[string][]byte
	// asked is the body of the last request to each route.
	asked map[string]string
	page  http.Handler
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{t: t, answers: map[string][]byte{}, asked: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.asked[r.URL.Path] = string(body)
		w.Header().Set("Content-Type", "application/json")
		if answer, ok := s.answers[r.URL.Path]; ok {
			_, _ = w.Write(answer)
		} else {
			_, _ = io.WriteString(w, "{}")
		}
	}))
	t.Cleanup(server.Close)
	client, err := api.NewClient(server.URL, "", "")
	if err != nil {
		t.Fatal(err)
	}
	s.page = New(Options{URL: "http://example.com", API: client, Log: slog.Default()})
	answer(s, api.View, api.Viewer{
		Name: hostile,
		Projects: []api.Membership{
			{Project: "shop", Role: api.Member, Repository: "javascript:alert(1)", Trouble: hostile},
		},
	})
	return s
}

func answer[Request, Response any](s *standIn, m api.Method[Request, Response], response Response) {
	s.answers[m.Path], _ = json.Marshal(response)
}

// shows posts the form, if there is one. A text that starts with ! must be absent.
func (s *standIn) shows(path string, form url.Values, texts ...string) {
	s.t.Helper()
	r := newRequest(path, form)
	w := httptest.NewRecorder()
	r.AddCookie(&http.Cookie{Name: sessionCookie, Value: base64.RawURLEncoding.EncodeToString([]byte("session"))})
	s.page.ServeHTTP(w, r)
	page := w.Body.String()
	if w.Code >= http.StatusInternalServerError ||
		strings.Contains(page, "<hostile") || strings.Contains(page, `="javascript:`) {
		s.t.Fatalf("%s gives %d:\n%s", path, w.Code, page)
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(html.UnescapeString(page), text) == absent {
			s.t.Errorf("%s: want %q to be absent: %v\n%s", path, text, absent, page)
		}
	}
}

func TestForksRunIsHeld(t *testing.T) {
	s := newStandIn(t)
	run := api.Run{
		ID:      "r",
		Project: "shop",
		Scope:   "fork",
		Status:  api.Running,
		Held:    true,
		Commit:  api.Commit{Verified: true, SHA: "abc", Number: 7, Author: hostile, Link: "javascript:alert(1)"},
	}
	answer(s, api.GetJobs, api.RunState{
		Run:  run,
		Jobs: []api.JobState{{Node: api.Node{Name: "a"}, Status: api.Waiting}},
	})
	answer(s, api.GetRun, api.RunDetail{Run: run})
	s.shows("/runs/r", nil, "comes from a fork", `action="/runs/r/approve"`, `href="/runs/r/reject"`, "ref=%237",
		"!ZgotmplZ", "data-live")
	s.shows("/runs/r/reject", nil, "Reject this run?")
	if s.asked[api.Decide.Path] != "" {
		t.Error("a question has decided")
	}
	s.shows("/runs/r/reject", url.Values{"comment": {"no"}})
	if got := s.asked[api.Decide.Path]; got != `{"run":"r","job":"","reject":true,"comment":"no"}` {
		t.Errorf("the API got %s", got)
	}

	run.Status = job.Canceled
	run.Error = hostile
	run.Commit.Link = "https://forge.example.com/7"
	answer(s, api.GetJobs, api.RunState{Run: run})
	s.shows("/runs/r", nil, "Approve and run", `href="https://forge.example.com/7"`, "!comes from a fork", "!data-live")
	run.Commit.Verified = false
	run.Problems = []api.Problem{
		{Position: pipeline.Position{File: hostile, Line: 3, Column: 4}, Message: hostile, Fix: hostile},
	}
	answer(s, api.GetJobs, api.RunState{Run: run})
	s.shows("/runs/r", nil, "has 1 problem", hostile+":3:4", "!forge.example.com", "!/rerun")
}

func TestRefusedAndExpiredJob(t *testing.T) {
	s := newStandIn(t)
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
	answer(s, api.GetJobs, api.RunState{
		Run:  api.Run{ID: "r", Project: "shop"},
		Jobs: []api.JobState{{Node: api.Node{Name: "a"}, Status: job.Failed, Outcome: outcome, Deployment: deployment}},
	})
	answer(s, api.GetLog, api.Log{
		Parts: []api.LogPart{{ID: "a2", Attempt: 2, Lines: 9, Expired: true}, {ID: "db", Name: hostile, Service: true}},
	})
	answer(s, api.ListFiles, api.FileList{Total: 3, Files: []api.File{{Path: hostile, Link: hostile}}})
	answer(s, api.GetProvenance, api.Provenance{Problem: "its agent was revoked", Key: "k"})
	s.shows("/runs/r/job?name=a&artifacts=1", nil,
		"Refused", hostile+": 2 failed", "attempt 2", "This log has expired", "artifacts=2&name=a", "Not verified",
		"Claims the key", "!path=")
	s.shows("/runs/r", nil, "Refused", "See why")
	s.shows(link("/deploy", "project", "shop", "name", "production", "from", hostile, "run", "r"), nil,
		"has not been deployed there", "!Promote")
}

func TestStartKeepsWhatWasTyped(t *testing.T) {
	s := newStandIn(t)
	answer(s, api.GetForm, api.StartForm{Jobs: []api.Node{{Name: "a"}}, Parameters: []pipeline.Parameter{
		{Name: "note", Default: new("usual"), Description: hostile}, {Name: "count", Type: "number"}, {
			Name:    "quick",
			Type:    "boolean",
			Default: new("false"),
		},
	}})
	answer(s, api.Start, api.Accepted{Problems: []api.Problem{{Message: "count is missing"}}})
	s.shows("/start?project=shop", nil, `value="usual"`, `value="false" selected`, `type="number"`)
	s.shows("/start?project=shop&ref=v1", url.Values{
		"nonce":       {"n"},
		"param.note":  {""},
		"param.count": {""},
		"param.quick": {"true"},
		"preset":      {"note", "quick"},
		"job":         {"a"},
	},
		"count is missing", "!usual", `value="true" selected`, `value="a" checked`)
	if got := s.asked[api.Start.Path]; got != `{"project":"shop","ref":"v1","nonce":"n","parameters":{"note":"","quick":"true"},"jobs":["a"]}` {
		t.Errorf("the API got %s", got)
	}
}

func TestRunsArePaged(t *testing.T) {
	s := newStandIn(t)
	runs := make([]api.Run, runsPerPage+1)
	runs[runsPerPage-1].ID = "last"
	runs[runsPerPage].ID = "beyond"
	answer(s, api.ListRuns, api.RunList{Items: runs})
	s.shows("/runs?project=shop&status=failed", nil, "/runs?before=last&project=shop&status=failed", "!beyond",
		"in trouble")
}
