package forge_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
)

const token = "token-of-the-forge"

var states = []forge.State{
	forge.Pending, forge.Running, forge.Passed, forge.Failed, forge.Skipped, forge.Canceled, forge.Broken,
}

func letsMerge(state forge.State) bool { return state == forge.Passed || state == forge.Skipped }

// routes holds the handlers of a fake forge, by the method and the escaped path below the repository's, such as
// "GET /hooks". The route "*" handles all other requests.
type routes map[string]http.HandlerFunc

// fakeForge is a Forge whose server answers in the form that the real forge documents. The server is below a path, and
// GitLab's project is in a subgroup.
type fakeForge struct {
	forge.Forge

	// mu guards writes.
	mu     sync.Mutex
	writes []write
}

// write is a request other than a GET that a fake forge has received.
type write struct{ Route, Body string }

// startFakeForge starts a server that handles routes, and that checks the path and the token of each request.
func startFakeForge(t *testing.T, kind forge.Kind, handlers routes) *fakeForge {
	t.Helper()
	layouts := map[forge.Kind]struct{ repository, api, header, credentials string }{
		forge.GitHub: {"team/shop", "/api/v3/repos/team/shop", "Authorization", "Bearer " + token},
		forge.GitLab: {"team/web/shop", "/api/v4/projects/team%2Fweb%2Fshop", "Private-Token", token},
		forge.Gitea:  {"team/shop", "/api/v1/repos/team/shop", "Authorization", "token " + token},
	}
	layout := layouts[kind]
	fake := &fakeForge{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, isInAPI := strings.CutPrefix(r.URL.EscapedPath(), "/forge"+layout.api)
		if !isInAPI || r.Header.Get(layout.header) != layout.credentials {
			t.Errorf("%s with %v", r.URL, r.Header)
		}
		route := strings.TrimSpace(r.Method + " " + path)
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodGet {
			fake.mu.Lock()
			fake.writes = append(fake.writes, write{Route: route, Body: strings.TrimSpace(string(body))})
			fake.mu.Unlock()
		}
		switch {
		case handlers[route] != nil:
			handlers[route](w, r)
		case handlers["*"] != nil:
			handlers["*"](w, r)
		default:
			respond(http.StatusNotFound, `{"message": "Not Found"}`)(w, r)
		}
	}))
	t.Cleanup(server.Close)

	base := server.URL + "/forge/"
	var err error
	fake.Forge, err = forge.Open(forge.Address{Kind: kind, Base: base, URL: base + layout.repository + ".git"}, token)
	must(t, err)
	return fake
}

// respond returns a handler that sends a fixed response. The headers alternate between names and values.
func respond(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func respondOK(body string) http.HandlerFunc { return respond(http.StatusOK, body) }

// twoPages serves a list of two pages. The first links to the second both as GitHub does and as GitLab does.
func twoPages(first, second string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") == "2" {
			respondOK(second)(w, r)
			return
		}
		link := "<http://" + r.Host + r.URL.EscapedPath() + `?page=2>; rel="next"`
		respond(http.StatusOK, first, "Link", link, "X-Next-Page", "2")(w, r)
	}
}

// takeWrites returns the writes since the last call.
func (f *fakeForge) takeWrites() []write {
	f.mu.Lock()
	defer f.mu.Unlock()
	writes := f.writes
	f.writes = nil
	return writes
}

// sentStatus is the body of a request that writes a commit status. GitLab calls the context Name.
type sentStatus struct {
	State, Context, Name, Description, Ref string
	Link                                   string `json:"target_url"`
}

// report writes a commit status, and returns what the server has received.
func (f *fakeForge) report(t *testing.T, status forge.Status) sentStatus {
	t.Helper()
	status.Commit = newer
	must(t, f.Report(t.Context(), status))
	writes := f.takeWrites()
	if len(writes) != 1 || writes[0].Route != "POST /statuses/"+newer {
		t.Fatalf("writes: %v", writes)
	}
	var sent sentStatus
	must(t, json.Unmarshal([]byte(writes[0].Body), &sent))
	return sent
}

func checkProtection(t *testing.T, repository forge.Forge, want map[string]bool) {
	t.Helper()
	for ref, protected := range want {
		if got, err := repository.IsProtected(t.Context(), ref); got != protected || err != nil {
			t.Errorf("%s: protected is %v, error %v", ref, got, err)
		}
	}
}
