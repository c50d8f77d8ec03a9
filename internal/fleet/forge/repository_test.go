package forge_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

var passed = forge.Status{Commit: newer, Ref: "refs/heads/main", Context: "ingot", State: forge.Passed}

// calls returns a function for each kind of call that makes a request. The tests use it where each call must fail.
func calls(t *testing.T, repository forge.Forge) map[string]func(context.Context) error {
	protection := func(ref string) func(context.Context) error {
		return func(ctx context.Context) error {
			protected, err := repository.IsProtected(ctx, ref)
			if protected {
				t.Errorf("%s is protected, with the error %v", ref, err)
			}
			return err
		}
	}
	return map[string]func(context.Context) error{
		"set": func(ctx context.Context) error {
			return repository.SetHook(ctx, "https://ci.example.com/hook", secret)
		},
		"remove": func(ctx context.Context) error { return repository.RemoveHook(ctx, "https://ci.example.com/hook") },
		"report": func(ctx context.Context) error { return repository.Report(ctx, passed) },
		"branch": protection("refs/heads/main"),
		"tag":    protection("refs/tags/v1"),
	}
}

func TestOpen(t *testing.T) {
	for address, want := range map[forge.Address]string{
		{
			Kind: forge.GitHub,
			URL:  "https://github.com/team/shop.js.git",
		}: "https://github.com/team/shop.js/commit/abc",
		{
			Kind: forge.GitLab,
			URL:  "https://example.com:8443/team/web/shop/",
		}: "https://example.com:8443/team/web/shop/-/commit/abc",
		{
			Kind: forge.Gitea,
			URL:  "http://example.com/git/team/shop",
			Base: "http://example.com/git",
		}: "http://example.com/git/team/shop/commit/abc",
	} {
		repository, err := forge.Open(address, "")
		must(t, err)
		if got := repository.CommitLink("abc"); got != want {
			t.Errorf("%v: %s", address, got)
		}
	}
	for _, address := range []forge.Address{
		{Kind: "svn", URL: "https://example.com/team/shop"},
		{Kind: forge.GitHub, URL: "git@example.com:team/shop.git"},
		{Kind: forge.GitHub, URL: "ssh://example.com/team/shop.git"},
		{Kind: forge.GitHub, URL: "https://user:hidden@example.com/team/shop"},
		{Kind: forge.GitHub, URL: "https://example.com/team/shop?token=hidden"},
		{Kind: forge.GitHub, URL: "https://example.com/shop"},
		{Kind: forge.GitHub, URL: "https://example.com/../shop"},
		{Kind: forge.GitHub, URL: "https://example.com/team/a%3Fb"},
		{Kind: forge.GitLab, URL: "https://example.com/team/shop/-/tree/main"},
		{Kind: forge.Gitea, URL: "https://example.com/git/team/shop"},
		{Kind: forge.Gitea, URL: "https://example.com/gitea/team/shop", Base: "https://example.com/git"},
		{Kind: forge.Gitea, URL: "https://example.com/team/shop", Base: "example.com"},
	} {
		_, err := forge.Open(address, token)
		if !fault.IsMistake(err) || fault.Fix(err) == "" || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%v: %v", address, err)
		}
	}
	_, err := forge.Open(forge.Address{Kind: forge.Gitea, URL: "https://example.com/team/shop"}, "hidden\n")
	if !fault.IsMistake(err) || strings.Contains(err.Error(), "hidden") {
		t.Errorf("a token with a line break: %v", err)
	}
}

func TestFailures(t *testing.T) {
	const quoting = `{"message": "about ` + token + `"}`
	for _, kind := range kinds {
		for status, refused := range map[int]bool{
			400: true,
			401: true,
			403: true,
			404: true,
			422: true,
			409: false,
			500: false,
			503: false,
		} {
			var requests atomic.Int32
			repository := startFakeForge(t, kind, routes{"*": func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				respond(status, quoting)(w, r)
			}})
			for name, call := range calls(t, repository) {
				err := call(t.Context())
				_, limited := errors.AsType[*forge.RateLimitError](err)
				if err == nil || limited || errors.Is(err, forge.ErrRefused) != refused ||
					!strings.Contains(err.Error(), "about ***") || strings.Contains(err.Error(), "scope") != refused {
					t.Errorf("%s, %s, %d: %v", kind, name, status, err)
				}
				if made := requests.Swap(0); made != 1 && status != http.StatusNotFound {
					t.Errorf("%s, %s, %d: %d requests", kind, name, status, made)
				}
			}
		}
		for failure, handler := range map[string]http.HandlerFunc{
			"a proxy's page":      respondOK("<html>"),
			"a broken connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		} {
			for name, call := range calls(t, startFakeForge(t, kind, routes{"*": handler})) {
				if err := call(t.Context()); err == nil || errors.Is(err, forge.ErrRefused) {
					t.Errorf("%s, %s, %s: %v", kind, name, failure, err)
				}
			}
		}
	}
}

func TestCallsEndWithTheirContext(t *testing.T) {
	for _, kind := range kinds {
		ctx, cancel := context.WithCancel(t.Context())
		repository := startFakeForge(t, kind, routes{"*": func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
		}})
		for name, call := range calls(t, repository) {
			if err := call(ctx); !errors.Is(err, context.Canceled) {
				t.Errorf("%s, %s: %v", kind, name, err)
			}
		}
		cancel()
	}
}

func TestRateLimits(t *testing.T) {
	reset := time.Now().Add(50 * time.Minute).Truncate(time.Second)
	epoch := strconv.FormatInt(reset.Unix(), 10)
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		// wait is 0 for a limit that ends at the reset.
		wait time.Duration
	}{
		"primary": {respond(403, "{}", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", epoch), 0},
		"secondary": {
			respond(403, "{}", "Retry-After", "90", "X-RateLimit-Remaining", "9", "X-RateLimit-Reset", epoch),
			90 * time.Second,
		},
		"secondary in words": {
			respond(403, `{"message": "a secondary rate limit"}`, "X-RateLimit-Remaining", "9", "X-RateLimit-Reset",
				epoch), time.Minute,
		},
		"reset as a time":  {respond(429, "later", "RateLimit-Reset", epoch), 0},
		"reset in seconds": {respond(429, "", "RateLimit-Reset", "30"), 30 * time.Second},
		"date":             {respond(429, "", "Retry-After", reset.UTC().Format(http.TimeFormat)), 0},
		"proxy":            {respond(429, "<html>"), time.Minute},
		"past":             {respond(429, "", "RateLimit-Reset", "1500000000"), time.Second},
		"far":              {respond(429, "", "Retry-After", "99999999"), time.Hour},
	} {
		for _, kind := range kinds {
			for callName, call := range calls(t, startFakeForge(t, kind, routes{"*": test.handler})) {
				start := time.Now()
				err := call(t.Context())
				earliest := start.Add(test.wait)
				latest := time.Now().Add(test.wait)
				if test.wait == 0 {
					earliest = reset
					latest = reset
				}
				limited, ok := errors.AsType[*forge.RateLimitError](err)
				if !ok ||
					errors.Is(err, forge.ErrRefused) || limited.Until.Before(earliest) || limited.Until.After(latest) {
					t.Errorf("%s, %s, %s: %v", name, kind, callName, err)
				}
			}
		}
	}
}

func TestRedirects(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server was asked for %s", r.URL)
	}))
	defer other.Close()
	for _, kind := range kinds {
		for _, status := range []int{301, 302, 307} {
			for name, call := range calls(t,
				startFakeForge(t, kind, routes{"*": respond(status, "", "Location", other.URL)})) {
				err := call(t.Context())
				if !errors.Is(err, forge.ErrRefused) || !strings.Contains(err.Error(), other.URL) {
					t.Errorf("%s, %s, %d: %v", kind, name, status, err)
				}
			}
		}
		for status, follows := range map[int]bool{301: false, 307: true} {
			repository := startFakeForge(t, kind, routes{
				"POST /statuses/" + newer: respond(status, "", "Location", "moved"),
				"*":                       respondOK("{}"),
			})
			err := repository.Report(t.Context(), passed)
			writes := repository.takeWrites()
			if (err == nil) != follows || follows && (len(writes) != 2 || writes[0].Body != writes[1].Body) {
				t.Errorf("%s, a status after %d: %v, %v", kind, status, writes, err)
			}
		}
	}
}

func TestBadArgumentsMakeNoRequest(t *testing.T) {
	repository := startFakeForge(t, forge.GitHub, routes{
		"*": func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked for %s", r.URL) },
	})
	refusals := []error{
		repository.SetHook(t.Context(), "https://ci.example.com/hook", ""),
		repository.Report(t.Context(), forge.Status{Commit: "main", Context: "ingot", State: forge.Passed}),
		repository.Report(t.Context(), forge.Status{Commit: newer, Context: "ingot", State: "green"}),
	}
	for _, ref := range []string{
		"main", "refs/pull/1/head", "refs/heads/", "refs/heads/x/../main", "refs/heads/main ",
	} {
		_, err := repository.IsProtected(t.Context(), ref)
		refusals = append(refusals, err)
	}
	for i, err := range refusals {
		if !errors.Is(err, forge.ErrRefused) {
			t.Errorf("%d: %v", i, err)
		}
	}
}

func TestStatuses(t *testing.T) {
	for kind, want := range map[forge.Kind]struct {
		states string
		limit  int
	}{
		forge.GitHub: {"pending pending success failure success failure error", 140},
		forge.GitLab: {"pending running success failed success canceled failed", 255},
	} {
		repository := startFakeForge(t, kind, routes{"*": respond(http.StatusCreated, "{}")})
		for i, state := range states {
			sent := repository.report(t, forge.Status{
				State:       state,
				Context:     "ingot/test",
				Description: "fine",
				Link:        "https://ci.example.com/1",
			})
			if sent.State != strings.Fields(want.states)[i] || sent.Context+sent.Name != "ingot/test" ||
				sent.Description != "fine" || sent.Link != "https://ci.example.com/1" {
				t.Errorf("%s, %s: %+v", kind, state, sent)
			}
		}
		long := strings.Repeat("ü", 255)
		seen := map[string]bool{}
		for _, context := range []string{long, long + "a", long + "b", "🔥", "🧊"} {
			sent := repository.report(t, forge.Status{
				State:       forge.Failed,
				Context:     context,
				Description: "🔥\n\xff" + long,
				Link:        "/runs/1",
			})
			name := sent.Context + sent.Name
			// Only the first context fits unchanged, and the others must stay distinct.
			if seen[name] || utf8.RuneCountInString(name) > 255 || (name == context) != (context == long) {
				t.Errorf("%s: the context is %q", kind, name)
			}
			if utf8.RuneCountInString(sent.Description) != want.limit || !strings.HasSuffix(sent.Description, "ü…") {
				t.Errorf("%s: the description is %q", kind, sent.Description)
			}
			if sent.Link != "" {
				t.Errorf("%s: the link %q was sent", kind, sent.Link)
			}
			if kind == forge.GitHub && strings.ContainsAny(name+sent.Description, "🔥🧊\n") {
				t.Errorf("GitHub would refuse %+v", sent)
			}
			seen[name] = true
		}
	}
}
