package forge_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

// checkHooks sets and removes two webhooks. One is new. The other exists twice, with the IDs 2 and 3 on different
// pages. want lists the writes that create the first and edit the second.
func checkHooks(t *testing.T, kind forge.Kind, hookFormat string, want []write) {
	t.Helper()
	const ours, fresh = "https://ci.example.com/ours", "https://ci.example.com/fresh"
	hook := func(id int, url string) string { return fmt.Sprintf(hookFormat, id, url) }
	repository := startFakeForge(t, kind, routes{
		"GET /hooks":      twoPages("["+hook(1, ours+"2")+","+hook(2, ours)+"]", "["+hook(3, ours)+"]"),
		"DELETE /hooks/2": respond(http.StatusNoContent, ""),
		"DELETE /hooks/3": respond(http.StatusNotFound, ""),
		"*":               respondOK(hook(4, fresh)),
	})
	for _, url := range []string{fresh, ours} {
		must(t, repository.SetHook(t.Context(), url, "s3cret"))
	}
	for _, url := range []string{fresh, ours} {
		must(t, repository.RemoveHook(t.Context(), url))
	}
	want = append(want, write{Route: "DELETE /hooks/3"}, write{Route: "DELETE /hooks/2"},
		write{Route: "DELETE /hooks/3"})
	if diff := cmp.Diff(want, repository.takeWrites()); diff != "" {
		t.Error(diff)
	}
}

func TestGitHubHooks(t *testing.T) {
	const body = `"config":{"content_type":"json","insecure_ssl":"0",` +
		`"url":"https://ci.example.com/%s","secret":"s3cret"},` +
		`"events":["push","pull_request"],"active":true}`
	checkHooks(t, forge.GitHub, `{"id": %d, "url": "https://example.com/api", "config": {"url": %q}}`, []write{
		{"POST /hooks", `{"name":"web",` + fmt.Sprintf(body, "fresh")},
		{"PATCH /hooks/2", "{" + fmt.Sprintf(body, "ours")},
	})
}

func TestGitHubBranches(t *testing.T) {
	checkProtection(t, startFakeForge(t, forge.GitHub, routes{
		"GET":                            respondOK("{}"),
		"GET /branches/main":             respondOK(`{"name": "main", "protected": true}`),
		"GET /branches/topic":            respondOK(`{"name": "topic", "protected": false}`),
		"GET /branches/stable%2F5%25%23": respondOK(`{"name": "stable/5%#", "protected": true}`),
		"GET /branches/master":           respond(http.StatusMovedPermanently, "", "Location", "main"),
		"GET /branches/null":             respondOK("null"),
	}), map[string]bool{
		"refs/heads/main":       true,
		"refs/heads/stable/5%#": true,
		"refs/heads/topic":      false,
		"refs/heads/master":     false,
		"refs/heads/main#x":     false,
		"refs/heads/m%61in":     false,
		"refs/heads/gone":       false,
		"refs/heads/null":       false,
	})
}

func TestGitHubTags(t *testing.T) {
	const creation, update = `{"type": "creation"}`, `{"type": "update"}`
	const both = creation + "," + update
	handlers := routes{"GET": respondOK("{}"), "*": func(w http.ResponseWriter, r *http.Request) {
		if _, name, found := strings.Cut(r.URL.Path, "/git/ref/"); found && name != "tags/v-gone" {
			respondOK(fmt.Sprintf(`{"ref": "refs/%s"}`, name))(w, r)
		} else {
			http.NotFound(w, r)
		}
	}}
	var listed []string
	for id, ruleset := range []struct{ target, enforcement, include, exclude, rules string }{
		{"branch", "active", "~ALL", "", both},
		{"tag", "evaluate", "~ALL", "", both},
		{"tag", "disabled", "~ALL", "", both},
		{"tag", "active", "~ALL", "", `{"type": "deletion"}`},
		{"tag", "active", "refs/tags/movable*", "", creation},
		{"tag", "active", "refs/tags/movable-not", "", update},
		{"tag", "active", "refs/tags/free", "", update},
		{"tag", "active", "refs/tags/v*", "refs/tags/v*-test", both},
		{"tag", "active", "refs/tags/release/**/*", "", both},
	} {
		summary := fmt.Sprintf(`{"id": %d, "target": %q, "enforcement": %q, "source_type": "Organization"`, id+1,
			ruleset.target, ruleset.enforcement)
		listed = append(listed, summary+"}")
		details := fmt.Sprintf(`%s, "conditions": {"ref_name": {"include": [%q], "exclude": [%q]}}, "rules": [%s]}`,
			summary, ruleset.include, ruleset.exclude, ruleset.rules)
		handlers[fmt.Sprintf("GET /rulesets/%d", id+1)] = respondOK(details)
	}
	handlers["GET /rulesets"] = func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("includes_parents") != "true" {
			t.Errorf("%s leaves out the organisation's rulesets", r.URL)
		}
		twoPages("["+strings.Join(listed[:5], ",")+"]", "["+strings.Join(listed[5:], ",")+"]")(w, r)
	}
	checkProtection(t, startFakeForge(t, forge.GitHub, handlers), map[string]bool{
		"refs/tags/v1":            true,
		"refs/tags/release/a/5%#": true,
		"refs/tags/movable-not":   true,
		"refs/tags/v1-test":       false,
		"refs/tags/v1/x":          false,
		"refs/tags/v-gone":        false,
		"refs/tags/movable":       false,
		"refs/tags/free":          false,
		"refs/tags/other":         false,
	})

	checkProtection(t, startFakeForge(t, forge.GitHub, routes{
		"*":             handlers["*"],
		"GET /rulesets": respond(http.StatusForbidden, `{"message": "Upgrade to GitHub Pro for this."}`),
	}), map[string]bool{"refs/tags/v1": false})

	broken := startFakeForge(t, forge.GitHub, routes{
		"GET":           respondOK("{}"),
		"*":             handlers["*"],
		"GET /rulesets": handlers["GET /rulesets"],
	})
	if protected, err := broken.IsProtected(t.Context(), "refs/tags/v1"); protected || err == nil {
		t.Errorf("with a ruleset that cannot be read: %v, %v", protected, err)
	}
}
