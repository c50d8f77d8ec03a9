package forge_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"
	"github.com/google/go-cmp/cmp"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

var must = servertest.Must

// giteaRepo is a private repository of "maintainer" with one commit, and a clone of it.
type giteaRepo struct {
	*servertest.Gitea
	forge.Forge
	t                    *testing.T
	maintainer, stranger servertest.GiteaUser
	name, dir            string
}

func TestRealGitea(t *testing.T) {
	t.Parallel()
	server := servertest.StartGitea(t)
	maintainer := server.CreateUser("maintainer")
	stranger := server.CreateUser("stranger")
	for name, test := range map[string]func(*testing.T, *giteaRepo){
		"pushes":     testGiteaPushes,
		"pulls":      testGiteaPulls,
		"protection": testGiteaProtection,
		"statuses":   testGiteaStatuses,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &giteaRepo{
				Gitea:      server,
				t:          t,
				maintainer: maintainer,
				stranger:   stranger,
				name:       name,
				dir:        t.TempDir(),
			}
			_, _, err := maintainer.Client.CreateRepo(gitea.CreateRepoOption{
				Name:          name,
				Private:       true,
				AutoInit:      true,
				DefaultBranch: "main",
			})
			must(t, err)
			token := server.CreateToken(maintainer, "write:repository")
			r.Forge = r.open(token)
			r.git("clone", server.Remote(servertest.GiteaUser{Name: r.GitUser(), Token: token}, "maintainer/"+name),
				".")
			test(t, r)
		})
	}
}

func (r *giteaRepo) open(token string) forge.Forge {
	opened, err := forge.Open(forge.Address{Kind: forge.Gitea, URL: r.URL + "/maintainer/" + r.name + ".git"}, token)
	must(r.t, err)
	return opened
}

func (r *giteaRepo) git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git",
		append([]string{"-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"}, args...)...)
	cmd.Dir = r.dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_TERMINAL_PROMPT=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", args[0], err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *giteaRepo) commit(args ...string) string {
	r.git(append([]string{"commit", "--allow-empty", "-m"}, args...)...)
	return r.git("rev-parse", "HEAD")
}

func (r *giteaRepo) invite(access gitea.AccessMode) {
	_, err := r.maintainer.Client.AddCollaborator("maintainer", r.name, "stranger", gitea.AddCollaboratorOption{
		Permission: &access,
	})
	must(r.t, err)
}

func (r *giteaRepo) hooks() []*gitea.Hook {
	hooks, _, err := r.maintainer.Client.ListRepoHooks("maintainer", r.name, gitea.ListHooksOptions{})
	must(r.t, err)
	return hooks
}

type delivery struct {
	header http.Header
	body   []byte
}

// listen returns the hook's address, and a check that the next event is the wanted one.
func (r *giteaRepo) listen() (string, func(want forge.Event) delivery) {
	deliveries := make(chan delivery, 100)
	listener := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		deliveries <- delivery{request.Header, body}
	}))
	r.t.Cleanup(listener.Close)
	must(r.t, r.SetHook(r.t.Context(), listener.URL, "an older secret"))
	must(r.t, r.SetHook(r.t.Context(), listener.URL, secret))
	return listener.URL, func(want forge.Event) delivery {
		r.t.Helper()
		for {
			select {
			case next := <-deliveries:
				event, err := forge.ParseHook(forge.Gitea, next.header, next.body, secret)
				must(r.t, err)
				// The push of the first commit may be told of late.
				if event == nil || event.Ref == "refs/heads/main" {
					continue
				} else if diff := cmp.Diff(want, *event); diff != "" {
					r.t.Fatal(diff)
				}
				checkOtherTypes(r.t, forge.Gitea, next.body, event)
				return next
			case <-time.After(2 * time.Minute):
				r.t.Fatalf("no webhook for %+v", want)
			}
		}
	}
}

// redeliver presses the button, as the API has no such call.
func (r *giteaRepo) redeliver(old delivery) {
	jar, err := cookiejar.New(nil)
	must(r.t, err)
	post := func(path string, form url.Values) {
		address, err := url.Parse(r.URL + path)
		must(r.t, err)
		for _, cookie := range jar.Cookies(address) {
			if cookie.Name == "_csrf" {
				form.Set("_csrf", cookie.Value)
			}
		}
		response, err := (&http.Client{Jar: jar}).PostForm(address.String(), form)
		must(r.t, err)
		must(r.t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			r.t.Fatalf("%s: %s", path, response.Status)
		}
	}
	post("/user/login", url.Values{"user_name": {"maintainer"}, "password": {r.maintainer.Password}})
	post(fmt.Sprintf("/maintainer/%s/settings/hooks/%d/replay/%s", r.name, r.hooks()[0].ID,
		old.header.Get("X-Gitea-Delivery")), url.Values{})
}

func testGiteaPushes(t *testing.T, r *giteaRepo) {
	address, expect := r.listen()
	const branch, tag = "refs/heads/fix/50%#<b>", "refs/tags/release/v1"

	first := r.commit("first")
	r.git("push", "origin", "HEAD:"+branch)
	created := forge.Event{Ref: branch, Commit: first, Sender: "maintainer"}
	original := expect(created)

	r.redeliver(original)
	if again := expect(created); !bytes.Equal(again.body, original.body) ||
		again.header.Get("X-Gitea-Delivery") == original.header.Get("X-Gitea-Delivery") {
		t.Error("a redelivery should have the same body and another id")
	}

	second := r.commit("second", "--amend")
	r.git("push", "--force", "origin", "HEAD:"+branch)
	expect(forge.Event{Ref: branch, Commit: second, Before: first, Sender: "maintainer"})

	r.git("tag", "-a", "-m", "release", "release/v1")
	r.git("push", "origin", tag)
	expect(forge.Event{Ref: tag, Commit: r.git("rev-parse", tag), Sender: "maintainer"})

	// A second event for the tag would come before the branch's.
	for _, ref := range []string{tag, branch} {
		r.git("push", "origin", ":"+ref)
		expect(forge.Event{Ref: ref, Gone: true, Sender: "maintainer"})
	}

	must(t, r.SetHook(t.Context(), address+"/other", secret))
	for range 2 {
		must(t, r.RemoveHook(t.Context(), address))
	}
	if left := r.hooks(); len(left) != 1 || left[0].Config["url"] != address+"/other" {
		t.Errorf("hooks left: %+v", left)
	}
}

func testGiteaPulls(t *testing.T, r *giteaRepo) {
	r.invite(gitea.AccessModeRead)
	_, _, err := r.stranger.Client.CreateFork("maintainer", r.name, gitea.CreateForkOption{})
	must(t, err)
	_, expect := r.listen()
	// expectPull takes no head for one that is closed.
	expectPull := func(number int, head, sender string, fork bool) {
		t.Helper()
		ref := fmt.Sprintf("refs/pull/%d/head", number)
		expect(forge.Event{Ref: ref, Commit: head, Gone: head == "", Sender: sender, Pull: &forge.PullRequest{
			Number: number,
			Title:  "Change",
			Link:   fmt.Sprintf("%s/maintainer/%s/pulls/%d", r.URL, r.name, number),
			Base:   "main",
			Fork:   fork,
		}})
		if head != "" && !strings.HasPrefix(r.git("ls-remote", "origin", ref), head) {
			t.Errorf("%s is not yet at %s", ref, head)
		}
	}
	setState := func(number int64, state gitea.StateType) {
		_, _, err := r.maintainer.Client.EditIssue("maintainer", r.name, number, gitea.EditIssueOption{State: &state})
		must(t, err)
	}

	fork := r.Remote(r.stranger, "stranger/"+r.name)
	head := r.commit("first")
	r.git("push", fork, "HEAD:refs/heads/change")
	_, _, err = r.stranger.Client.CreatePullRequest("maintainer", r.name, gitea.CreatePullRequestOption{
		Head:  "stranger:change",
		Base:  "main",
		Title: "Change",
	})
	must(t, err)
	expectPull(1, head, "stranger", true)
	setState(1, gitea.StateClosed)
	expectPull(1, "", "maintainer", true)
	setState(1, gitea.StateOpen)
	expectPull(1, head, "maintainer", true)
	head = r.commit("second")
	r.git("push", fork, "HEAD:refs/heads/change")
	expectPull(1, head, "stranger", true)
	_, err = r.stranger.Client.DeleteRepo("stranger", r.name)
	must(t, err)
	expectPull(1, "", "stranger", true)

	r.git("push", r.Remote(r.stranger, "maintainer/"+r.name), "-o", "title=Change", "HEAD:refs/for/main/without-a-fork")
	expectPull(2, head, "stranger", true)

	r.git("push", "origin", "HEAD:refs/heads/own")
	expect(forge.Event{Ref: "refs/heads/own", Commit: head, Sender: "maintainer"})
	_, _, err = r.maintainer.Client.CreatePullRequest("maintainer", r.name, gitea.CreatePullRequestOption{
		Head:  "own",
		Base:  "main",
		Title: "Change",
	})
	must(t, err)
	expectPull(3, head, "maintainer", false)
	_, _, err = r.maintainer.Client.EditIssue("maintainer", r.name, 3, gitea.EditIssueOption{
		Body: new("An edit starts nothing."),
	})
	must(t, err)
	servertest.Eventually(t, func() error {
		merged, _, err := r.maintainer.Client.MergePullRequest("maintainer", r.name, 3, gitea.MergePullRequestOption{
			Style: gitea.MergeStyleMerge,
		})
		if err == nil && !merged {
			err = errors.New("not merged")
		}
		return err
	})
	expectPull(3, "", "maintainer", false)
}

func testGiteaProtection(t *testing.T, r *giteaRepo) {
	client := r.maintainer.Client
	r.invite(gitea.AccessModeWrite)
	r.git("push", "origin", "HEAD:refs/heads/stable/50%#1", "HEAD:refs/heads/stable%2Fx", "HEAD:refs/heads/main#x",
		"HEAD:refs/heads/v1", "HEAD:refs/tags/main")
	for _, rule := range []string{"main", "stable/*"} {
		_, _, err := client.CreateBranchProtection("maintainer", r.name, gitea.CreateBranchProtectionOption{
			RuleName: rule,
		})
		must(t, err)
	}
	for _, pattern := range []string{"v*", "/rc[0-9]$/", "{beta,gamma}.[!a-c]?"} {
		_, _, err := client.CreateTagProtection("maintainer", r.name, gitea.CreateTagProtectionOption{
			NamePattern:        pattern,
			WhitelistUsernames: []string{"maintainer"},
		})
		must(t, err)
	}
	want := map[string]bool{
		"refs/heads/main":         true,
		"refs/heads/stable/50%#1": true,
		"refs/heads/stable%2Fx":   false,
		"refs/heads/main#x":       false,
		"refs/heads/v1":           false,
		"refs/heads/stable/gone":  false,
		"refs/tags/main":          false,
		"refs/tags/v-gone":        false,
	}
	// Gitea says which tags are protected, by refusing them to who is not on the list.
	for tag, protected := range map[string]bool{
		"v2/50%#1": true,
		"V2":       false,
		"x-rc1":    true,
		"rc1x":     false,
		"gamma.d1": true,
		"beta.a1":  false,
		"betaxd1":  false,
	} {
		option := gitea.CreateTagOption{TagName: tag, Target: r.git("rev-parse", "HEAD")}
		if _, _, err := r.stranger.Client.CreateTag("maintainer", r.name, option); (err != nil) != protected {
			t.Fatalf("creating %s: %v", tag, err)
		} else if protected {
			_, _, err = client.CreateTag("maintainer", r.name, option)
			must(t, err)
		}
		want["refs/tags/"+tag] = protected
	}
	checkProtection(t, r, want)

	for who, token := range map[string]string{
		"a wrong token":    "0123",
		"no administrator": r.stranger.Token,
		"an outsider":      r.CreateUser("outsider").Token,
	} {
		if protected, err := r.open(token).IsProtected(t.Context(), "refs/tags/x-rc1"); protected ||
			!errors.Is(err, forge.ErrRefused) || !strings.Contains(err.Error(), "administrator") {
			t.Errorf("%s: %v, %v", who, protected, err)
		}
	}
}

func testGiteaStatuses(t *testing.T, r *giteaRepo) {
	client := r.maintainer.Client
	commit := r.git("rev-parse", "HEAD")
	status := forge.Status{
		Commit:      commit,
		Ref:         "refs/heads/main",
		Context:     "ingot/" + strings.Repeat("ü", 300),
		Description: strings.Repeat("🔥", 300),
		Link:        "https://ci.example.com/1",
	}
	for _, state := range states {
		status.State = state
		must(t, r.Report(t.Context(), status))
		combined, _, err := client.GetCombinedStatus("maintainer", r.name, commit)
		must(t, err)
		if len(combined.Statuses) != 1 || combined.Statuses[0].TargetURL != status.Link ||
			(combined.State == gitea.StatusSuccess) != letsMerge(state) {
			t.Errorf("%s is shown as %+v", state, combined)
		}
	}
	_, _, err := client.EditRepo("maintainer", r.name, gitea.EditRepoOption{Private: new(false)})
	must(t, err)
	response, err := http.Get(r.CommitLink(commit))
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("the commit's page: %s", response.Status)
	}

	reader := r.open(r.CreateToken(r.maintainer, "read:repository"))
	if err := reader.Report(t.Context(), status); !errors.Is(err, forge.ErrRefused) ||
		!strings.Contains(err.Error(), "needs the scope write:repository") {
		t.Errorf("with a token that reads: %v", err)
	}
	_, _, err = client.EditRepo("maintainer", r.name, gitea.EditRepoOption{Name: new("renamed")})
	must(t, err)
	if err := r.Report(t.Context(), status); !errors.Is(err, forge.ErrRefused) ||
		!strings.Contains(err.Error(), "maintainer/renamed") {
		t.Errorf("after a renaming: %v", err)
	}
}
