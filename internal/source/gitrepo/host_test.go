package gitrepo

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const hostPassword = "s3cret-t0ken"

// host serves repositories through `git http-backend`. All but those below /public need the password.
type host struct {
	folder
	url     string
	handler http.Handler

	mu sync.Mutex
	// trusted has the repositories for which any credentials came.
	trusted   []string
	redirects map[string]string
}

func newHost(t *testing.T) *host {
	h := &host{folder: newRepo(t), redirects: map[string]string{}}
	backend := &cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Stderr: io.Discard}
	backend.Env = []string{"GIT_PROJECT_ROOT=" + h.dir, "GIT_HTTP_EXPORT_ALL=1"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimSuffix(strings.TrimSuffix(r.URL.Path[1:], "/info/refs"), "/git-upload-pack")
		h.mu.Lock()
		if r.Header.Get("Authorization") != "" && !slices.Contains(h.trusted, name) {
			h.trusted = append(h.trusted, name)
		}
		target := h.redirects[name]
		h.mu.Unlock()
		switch user, password, _ := r.BasicAuth(); {
		case target != "":
			http.Redirect(w, r, target+"/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
		case name == "echo":
			http.Error(w, password+" "+r.Header.Get("Authorization"), http.StatusInternalServerError)
		case !strings.HasPrefix(name, "public/") && (user != "ingot" || password != hostPassword):
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			if strings.HasPrefix(name, "public/old") {
				// The first protocol sends no commit by its id.
				r.Header.Del("Git-Protocol")
			}
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	h.handler = server.Config.Handler
	return h
}

func (h *host) repo(name string, options ...string) folder {
	h.git(append([]string{"init", "--initial-branch=main", name}, options...)...)
	return h.in(name)
}

func (h *host) mirror(name string) Mirror {
	return Mirror{
		Dir:      filepath.Join(h.t.TempDir(), "mirror"),
		URL:      h.url + "/" + name,
		User:     "ingot",
		Password: hostPassword,
	}
}

func (h *host) redirect(name, target string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.redirects[name] = target
}

// gotCredentials forgets what it returns.
func (h *host) gotCredentials() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.Sort(h.trusted)
	names := strings.Join(h.trusted, " ")
	h.trusted = nil
	return names
}

func hasPassword(text string) bool {
	return strings.Contains(text, hostPassword) ||
		strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("ingot:"+hostPassword)))
}

// link commits a submodule without cloning it.
func (f folder) link(name, url, commit string) string {
	f.git("config", "--file=.gitmodules", "submodule."+name+".path", name)
	f.git("config", "--file=.gitmodules", "submodule."+name+".url", url)
	check(os.MkdirAll(f.path(name), 0o755))
	f.git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+name)
	return f.commit()
}

// tree makes a tree that git might never make itself, from triples of a mode, a name and an id.
func (f folder) tree(triples ...string) string {
	var raw strings.Builder
	for e := range slices.Chunk(triples, 3) {
		var id []byte
		must(fmt.Sscanf(e[2], "%x", &id))
		fmt.Fprintf(&raw, "%s %s\x00%s", e[0], e[1], id)
	}
	return f.object("tree", raw.String())
}

func (f folder) object(kind, content string) string {
	return must(git{dir: f.dir, stdin: content}.line(f.t.Context(), "hash-object", "-w", "--literally", "-t", kind,
		"--stdin"))
}

func exported(t *testing.T, m Mirror, commit string) (map[string]string, error) {
	dest := t.TempDir()
	err := m.Export(t.Context(), commit, dest)
	files := contents(os.DirFS(dest))
	for name := range files {
		if filepath.Base(name) == ".gitmodules" {
			delete(files, name)
		}
	}
	return files, err
}
