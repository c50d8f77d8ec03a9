package forge_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

func TestGitLabHooks(t *testing.T) {
	const rest = `"merge_requests_events":true,"tag_push_events":true,"enable_ssl_verification":true,"token":"s3cret"}`
	checkHooks(t, forge.GitLab, `{"id": %d, "url": %q}`, []write{
		{"POST /hooks", `{"url":"https://ci.example.com/fresh","push_events":true,` + rest},
		{
			"PUT /hooks/2",
			`{"url":"https://ci.example.com/ours","push_events":true,"push_events_branch_filter":"",` + rest,
		},
	})
}

func TestGitLabProtection(t *testing.T) {
	checkProtection(t, startFakeForge(t, forge.GitLab, routes{
		"GET":                           respondOK("{}"),
		"GET /repository/branches/main": respondOK(`{"name": "main", "protected": true}`),
		"GET /repository/branches/refs%2Fheads%2Fmain": respondOK(`{"name": "main", "protected": true}`),
		"GET /repository/branches/topic":               respondOK(`{"name": "topic", "protected": false}`),
		"GET /repository/branches/null":                respondOK("null"),
		"GET /repository/tags/v1%2E0%2F5%25%23":        respondOK(`{"name": "v1.0/5%#", "protected": true}`),
		"GET /repository/tags/main":                    respondOK(`{"name": "main", "protected": false}`),
	}), map[string]bool{
		"refs/heads/main":            true,
		"refs/heads/refs/heads/main": false,
		"refs/heads/topic":           false,
		"refs/heads/gone":            false,
		"refs/heads/null":            false,
		"refs/tags/v1.0/5%#":         true,
		"refs/tags/main":             false,
		"refs/tags/gone":             false,
	})
}

func TestGitLabStatusRefs(t *testing.T) {
	repository := startFakeForge(t, forge.GitLab, routes{
		"GET /merge_requests/1": respondOK(
			`{"source_branch": "topic", "source_project_id": 5, "target_project_id": 5}`),
		"GET /merge_requests/2": respondOK(
			`{"source_branch": "main", "source_project_id": 6, "target_project_id": 5}`),
		"POST /statuses/" + newer: respond(http.StatusCreated, "{}"),
	})
	for ref, want := range map[string]string{
		"refs/heads/a/b":             "a/b",
		"refs/tags/v1":               "v1",
		"":                           "",
		"refs/merge-requests/1/head": "topic",
		"refs/merge-requests/2/head": "refs/merge-requests/2/head",
	} {
		status := forge.Status{
			Ref:     ref,
			Context: "ingot",
			State:   forge.Passed,
			Link:    "https://ci.example.com/" + strings.Repeat("x", 255),
		}
		if sent := repository.report(t, status); sent.Ref != want || sent.Link != "" {
			t.Errorf("%s: %+v", ref, sent)
		}
	}
}

func TestGitLabRepeatedStates(t *testing.T) {
	for message, harmless := range map[string]bool{
		`"Cannot transition status via :run from :running"`: true,
		`{"name": ["is taken"]}`:                            false,
	} {
		repository := startFakeForge(t, forge.GitLab, routes{
			"*": respond(http.StatusBadRequest, `{"message": `+message+"}"),
		})
		for _, state := range states {
			status := passed
			status.State = state
			err := repository.Report(t.Context(), status)
			var want error
			if !harmless || (state != forge.Pending && state != forge.Running) {
				want = forge.ErrRefused
			}
			if !errors.Is(err, want) {
				t.Errorf("%s after %s: %v", state, message, err)
			}
		}
	}
}
