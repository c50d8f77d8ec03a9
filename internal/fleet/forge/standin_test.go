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

// routes are by method and the escaped path below the repository's, such as "GET /hooks". "*" is for the rest.
type routes map[string]http.HandlerFunc

// standIn answers in the shape that a forge documents. It is served below a path, and GitLab's project is in a subgroup.
type standIn struct {
	forge.Forge
	mutex  sync.Mutex
	writes []write
}

type write struct{ Route, Body string }

func serve(t *testing.T, kind forge.Kind, answers routes) *standIn {
	t.Helper()
	layout := map[forge.Kind]struct{ repository, api, header, credentials string }{
		forge.GitHub: {"team/shop", "/api/v3/repos/team/shop", "Authorization", "Bearer " + token},
		forge.GitLab: {"team/web/shop", "/api/v4/projects/team%2Fweb%2Fshop", "Private-Token", token},
		forge.Gitea:  {"team/shop", "/api/v1/repos/team/shop", "Authorization", "token " + token},
	}[kind]
	s := &standIn{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, ok := strings.CutPrefix(r.URL.EscapedPath(), "/forge"+layout.api)
		if !ok || r.Header.Get(layout.header) != layout.credentials {
			t.Errorf("%s with %v", r.URL, r.Header)
		}
		route := strings.TrimSpace(r.Method + " " + path)
		if body, _ := io.ReadAll(r.Body); r.Method != http.MethodGet {
			s.mutex.Lock()
			s.writes = append(s.writes, write{route, strings.TrimSpace(string(body))})
			s.mutex.Unlock()
		}
		for _, handler := range []http.HandlerFunc{
			answers[route], answers["*"], answer(http.StatusNotFound, `{"message": "Not Found"}`),
		} {
			if handler != nil {
				handler(w, r)
				return
			}
		}
	}))
	t.Cleanup(server.Close)
	var err error
	s.Forge, err = forge.Open(forge.Address{
		Kind: kind,
		Base: server.URL + "/forge/",
		URL:  server.URL + "/forge/" + layout.repository + ".git",
	}, token)
	must(t, err)
	return s
}

// answer takes headers as pairs of name and value.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func ok(body string) http.HandlerFunc { return answer(http.StatusOK, body) }

// twoPages points to its second page as GitHub does, and as GitLab does.
func twoPages(first, second string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") == "2" {
			ok(second)(w, r)
		} else {
			answer(http.StatusOK, first, "Link", "<http://"+r.Host+r.URL.EscapedPath()+`?page=2>; rel="next"`,
				"X-Next-Page", "2")(w, r)
		}
	}
}

func (s *standIn) written() []write {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	writes := s.writes
	s.writes = nil
	return writes
}

type sentStatus struct {
	State, Context, Name, Description, Ref string
	Link                                   string `json:"target_url"`
}

func (s *standIn) report(t *testing.T, status forge.Status) (sent sentStatus) {
	t.Helper()
	status.Commit = newer
	must(t, s.Report(t.Context(), status))
	writes := s.written()
	if len(writes) != 1 || writes[0].Route != "POST /statuses/"+newer {
		t.Fatalf("writes: %v", writes)
	}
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
