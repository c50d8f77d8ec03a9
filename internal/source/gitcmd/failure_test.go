package gitcmd_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/source/gittest"
)

// fetch runs `git fetch` in a repository, without following redirects.
func fetch(repo gittest.Folder, url string, args ...string) error {
	git := gitcmd.Git{Dir: repo.Dir, Env: []string{"GIT_ASKPASS="}, Config: []string{"http.followRedirects=false"}}
	_, err := git.CallRemote(repo.T.Context(), gitcmd.Address(url), append([]string{"fetch", url}, args...)...)
	return err
}

// answerWithStatus answers a request for /STATUS/... with that status.
func answerWithStatus(w http.ResponseWriter, r *http.Request) {
	status := gittest.Must(strconv.Atoi(strings.Split(r.URL.Path, "/")[1]))
	w.Header().Set("Location", "/404")
	w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
	w.WriteHeader(status)
}

func TestFailedWithKnowsGitsMessages(t *testing.T) {
	origin := gittest.NewRepo(t)
	behindTip := origin.Commit()
	origin.Commit()
	origin.Git("update-server-info")
	repo := gittest.NewRepo(t)

	statuses := httptest.NewServer(http.HandlerFunc(answerWithStatus))
	defer statuses.Close()
	// A plain file server makes git use its "dumb" protocol.
	files := httptest.NewServer(http.FileServer(http.Dir(origin.Path(".git"))))
	defer files.Close()

	missing := strings.Repeat("1", gitcmd.SHA1Length)
	badTree := repo.Tree("100644", ".git", repo.Object("blob", ""))
	_, badPath := gitcmd.Git{Dir: repo.Dir, Env: []string{"LC_ALL=C"}}.Output(t.Context(), "read-tree", badTree)
	// The first version of the protocol sends only the tips of refs.
	oldProtocol := gittest.NewRepo(t)
	oldProtocol.Git("config", "protocol.version", "0")

	type failures = []gitcmd.Failure
	withPassword := strings.Replace(statuses.URL, "://", "://user:wrong@", 1)
	tests := []struct {
		name string
		err  error
		want failures
	}{
		{"redirect", fetch(repo, statuses.URL+"/301"), failures{gitcmd.Moved, gitcmd.Unreachable}},
		{"no password", fetch(repo, statuses.URL+"/401"), failures{gitcmd.BadCredential, gitcmd.Denied}},
		{"wrong password", fetch(repo, withPassword+"/401"), failures{gitcmd.BadCredential, gitcmd.Denied}},
		{"forbidden", fetch(repo, statuses.URL+"/403"), failures{gitcmd.Denied, gitcmd.Unreachable}},
		{"not found", fetch(repo, statuses.URL+"/404"), failures{gitcmd.Denied}},
		{"outage", fetch(repo, statuses.URL+"/500"), failures{gitcmd.Unreachable}},
		{"no repository", fetch(repo, t.TempDir()), failures{gitcmd.Denied, gitcmd.Unreachable}},
		{"missing commit", fetch(repo, origin.Dir, missing), failures{gitcmd.MissingObject}},
		{"missing file", fetch(repo, files.URL, missing), failures{gitcmd.MissingObject}},
		{"commit by id", fetch(oldProtocol, origin.Dir, behindTip), failures{gitcmd.MissingObject}},
		{"shallow", fetch(repo, files.URL, "--depth=1", "main"), failures{gitcmd.ShallowUnsupported}},
		{"bad path", badPath, failures{gitcmd.BadPath}},
		{"not from git", errors.New("Authentication failed"), nil},
	}
	for _, test := range tests {
		for failure := gitcmd.Moved; failure <= gitcmd.BadPath; failure++ {
			got := gitcmd.FailedWith(test.err, failure)
			if got != slices.Contains(test.want, failure) {
				t.Errorf("%s: failure %d is %t for: %v", test.name, failure, got, test.err)
			}
		}
	}
}

func TestCallRemoteGivesUpOnSilence(t *testing.T) {
	origin := gittest.NewRepo(t)
	commit := origin.Commit("a.yml", "")
	repo := gittest.NewRepo(t)
	repo.Git("config", "--global", "uploadpack.packObjectsHook", "sleep 20; :")
	gitcmd.SetSilenceLimit(t, 300*time.Millisecond)

	err := fetch(repo, origin.Dir, commit)
	if !errors.Is(err, gitcmd.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}
