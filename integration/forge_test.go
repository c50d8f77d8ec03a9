package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"
	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

const shopPipeline = `on: {push: {branches: main}, tag: , pull_request: }
defaults: {image: '%s/small:1'}
jobs:
  build:
    git: true
    run: mkdir dist; cat version lib/name > dist/shop; test -s .git/HEAD
    artifacts: dist
  test:
    secrets: [{name: API_KEY, optional: true}]
    allow-failure: ${{ event.name == "tag" }}
    run: echo "the key has ${#API_KEY} letters"; ! grep bad version
  deploy:
    if: event.name == "tag"
    needs: [build, test]
    environment: production
    concurrency: production
    secrets: DEPLOY_KEY
    id-tokens: {TOKEN: cloud}
    run: echo "$TOKEN"; wget -qO- --post-data "$(cat dist/shop | xargs) $DEPLOY_KEY $TOKEN" %s
`

// hosted is a private repository on a real Gitea, which is connected to a fleet.
type hosted struct {
	*fleet
	forge      *servertest.Gitea
	maintainer servertest.GiteaUser
}

func (h *hosted) git(args ...string) string {
	h.t.Helper()
	cmd := exec.Command("git",
		append([]string{"-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"}, args...)...)
	cmd.Dir = h.project
	cmd.Env = h.env
	return strings.TrimSpace(launch(h.t, cmd).exits(0).stdout.String())
}

func (h *hosted) commit(version string) string {
	h.write("version", version+"\n")
	h.git("add", "version")
	h.git("commit", "--message", "Make "+version)
	return h.git("rev-parse", "HEAD")
}

// status waits for a commit status, and returns the run that it links to.
func (h *hosted) status(commit, context string, state gitea.StatusState, description string) (run string) {
	h.t.Helper()
	eventually(h.t, func() error {
		time.Sleep(50 * time.Millisecond)
		combined, _, err := h.maintainer.Client.GetCombinedStatus("maintainer", "shop", commit)
		var seen []string
		for i := 0; err == nil && i < len(combined.Statuses); i++ {
			status := combined.Statuses[i]
			if status.Context == context && status.State == state && strings.Contains(status.Description, description) {
				run, _, _ = strings.Cut(strings.TrimPrefix(status.TargetURL, h.url+"/runs/"), "/")
				return nil
			}
			seen = append(seen, fmt.Sprint(status.Context, " ", status.State, " ", status.Description))
		}
		return fmt.Errorf("%s is not %s with %q among %q (%w)", context, state, description, seen, err)
	})
	return run
}

func (h *hosted) adminWith(stdin string, args ...string) {
	cmd := h.server.command(append([]string{"admin"}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	launch(h.t, cmd).exits(0)
}

func TestFromAPushOnGiteaToAGovernedRelease(t *testing.T) {
	t.Parallel()
	h := &hosted{forge: servertest.StartGitea(t), fleet: newFleet(t)}
	images, stop := startRegistry(t, t.TempDir(), false)
	defer stop()
	images.push(t, "small:1")
	deployed := make(chan []string, 8)
	cloud := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deployed <- strings.Fields(string(body))
	}))
	defer cloud.Close()
	h.startAgent(newMachine(t, "INGOT_HOST_LOOPBACK=true"), "usual")

	h.maintainer = h.forge.CreateUser("maintainer")
	client := h.maintainer.Client
	for _, name := range []string{"lib", "shop"} {
		_, _, err := client.CreateRepo(gitea.CreateRepoOption{Name: name, Private: true, DefaultBranch: "main"})
		must(t, err)
	}
	h.git("init", "--initial-branch=main", "lib")
	h.write("lib/name", "shop\n")
	h.git("-C", "lib", "add", ".")
	h.git("-C", "lib", "commit", "--message", "Name it")
	h.git("-C", "lib", "push", h.forge.Remote(h.maintainer, "maintainer/lib"), "main")
	h.git("init", "--initial-branch=main")
	h.git("remote", "add", "origin", h.forge.Remote(h.maintainer, "maintainer/shop"))
	h.git("submodule", "add", "../lib.git", "lib")
	h.write("ingot.yml",
		fmt.Sprintf(shopPipeline, images.host, strings.Replace(cloud.URL, "127.0.0.1", "host.ingot.internal", 1)))
	h.git("add", "ingot.yml")
	_, _, err := client.CreateBranchProtection("maintainer", "shop", gitea.CreateBranchProtectionOption{
		RuleName:   "main",
		EnablePush: true,
	})
	must(t, err)
	_, _, err = client.CreateTagProtection("maintainer", "shop", gitea.CreateTagProtectionOption{
		NamePattern:        "v*",
		WhitelistUsernames: []string{"maintainer"},
	})
	must(t, err)

	token := h.forge.CreateToken(h.maintainer, "write:repository")
	connect := []string{"repo", "connect", h.forge.URL + "/maintainer/shop.git", "--forge", "gitea"}
	h.adminWith(token+"\r\n", connect...)
	h.setSecret("API_KEY", "twenty-letters-value")
	h.setSecret("DEPLOY_KEY", "the-key-of-production", "--environment", "production", "--trusted-only")
	h.server.write("policy.yml", "\ufeffversion: 1\r\nrules:\r\n  tested: jobs.test.status == \"passed\"\r\n  clean: '!run.source.dirty && subject.kind == \"artifact\"'\r\n")
	h.admin("environment", "set", "production", "--project", "shop", "--tag", "v*", "--policy", "policy.yml")
	h.admin("environment", "set", "production", "--project", "shop", "--approver", "token:releaser")
	must(t, os.WriteFile(filepath.Join(h.dir, "releaser"),
		[]byte(h.admin("token", "create", "--project", "shop", "--name", "releaser")), 0o600))
	approve := func(run string) { h.ok("approve", run, "--token-file", filepath.Join(h.dir, "releaser")) }

	// The token reads no other repository until an admin says so.
	first := h.commit("one")
	h.git("push", "origin", "main")
	run := h.status(first, "ingot/push", gitea.StatusFailure, "lib")
	h.start("attach", run).exits(2).says("--read")
	h.adminWith(token, append(connect, "--read", h.forge.URL+"/maintainer")...)
	h.start("rerun", run).exits(0).says("the key has 20 letters")
	second := h.commit("two")
	h.git("push", "origin", "main")
	h.status(second, "ingot/push/test", gitea.StatusSuccess, "Passed")
	h.status(second, "ingot/push", gitea.StatusSuccess, "Passed")

	release := func(tag, commit string) {
		h.git("tag", "--annotate", "--message", tag, tag, commit)
		h.git("push", "origin", tag)
	}
	bad := h.commit("bad")
	release("v0", bad)
	h.status(bad, "ingot/tag/deploy", gitea.StatusFailure, "the policy's rule tested fails")
	var got []string
	for tag, commit := range []string{first, second} {
		release(fmt.Sprint("v", tag+1), commit)
		run = h.status(commit, "ingot/tag/deploy", gitea.StatusPending, "Waiting for approval")
		if len(deployed) > 0 {
			t.Fatalf("%s is deployed without approval", <-deployed)
		}
		h.start("approve", run).exits(2).says("is no approver")
		approve(run)
		said := h.start("attach", run).exits(0).stderr.String()
		got = <-deployed
		requireText(t, strings.Join(got, " "), []string{"one", "two"}[tag]+" shop the-key-of-production ")
		requireText(t, said, "| ***", "!"+got[3])
	}
	verifyIDToken(t, h.url, got[3], "project:shop:scope:trusted:environment:production:ref:refs/tags/v2")

	rollback := h.start("rollback", "production", "--json").says("waiting for approval")
	approve(rollback.runID())
	requireText(t, rollback.exits(0).fates(), "build=cached", "test=cached", "deploy=ran")
	requireText(t, (<-deployed)[0], "one")
	history := decode[struct{ Deployments []api.Deployment }](t,
		h.ok("deployments", "production", "--json")).Deployments
	requireText(t, h.ok("deployments", "--digest", history[0].Deliverables[0].Digest.String()), "v1 "+first[:8], "dist/shop",
		"!v2", "!refused")
	requireText(t, h.admin("audit"), "approve deployment", "stop job deploy", "rollback of")

	h.takeAFork()
	h.keepForksApart()
	for _, secret := range []string{token, "the-key-of-production"} {
		if path := fileWith(h.server.home(), secret); path != "" ||
			strings.Contains(h.process.stderr.String(), secret) {
			t.Errorf("the server's log, or %q, holds a secret", path)
		}
	}
}

func (h *hosted) takeAFork() {
	t := h.t
	client := h.maintainer.Client
	stranger := h.forge.CreateUser("stranger")
	_, err := client.AddCollaborator("maintainer", "shop", "stranger", gitea.AddCollaboratorOption{
		Permission: new(gitea.AccessModeRead),
	})
	must(t, err)
	_, _, err = stranger.Client.CreateFork("maintainer", "shop", gitea.CreateForkOption{})
	must(t, err)
	// A fork's run reads no private submodule.
	h.git("rm", "--force", "lib")
	h.write("lib/name", "fork\n")
	h.git("add", "lib/name")
	head := h.commit("forked")
	h.git("push", h.forge.Remote(stranger, "stranger/shop"), "HEAD:refs/heads/change")
	_, _, err = stranger.Client.CreatePullRequest("maintainer", "shop", gitea.CreatePullRequestOption{
		Head:  "stranger:change",
		Base:  "main",
		Title: "Change",
	})
	must(t, err)
	run := h.status(head, "ingot/pull_request", gitea.StatusPending, "Waiting for a maintainer")
	requireText(t, h.ok("runs"), "held", "#1 "+head[:8])
	h.ok("approve", run)
	watching := h.start("attach", run, "--json").says("no pool serves the forks")
	h.admin("pool", "set", "forks", "--scope", "fork")
	machine := newMachine(t)
	must(t,
		os.WriteFile(filepath.Join(machine.dir, "token"), []byte(h.admin("token", "create", "--pool", "forks")), 0o600))
	machine.daemonize("agent", "--server", h.url, "--token-file", "token", "--name", "apart", "--min-free", "1MB")
	requireText(t, watching.exits(0).says("the key has 0 letters").fates(),
		"build=ran@apart test=ran@apart deploy=skipped")
	h.status(head, "ingot/pull_request", gitea.StatusSuccess, "Passed")
}

func verifyIDToken(t *testing.T, issuer, token, subject string) {
	t.Helper()
	provider, err := oidc.NewProvider(t.Context(), issuer)
	must(t, err)
	verified, err := provider.Verifier(&oidc.Config{ClientID: "cloud"}).Verify(t.Context(), token)
	must(t, err)
	requireText(t, verified.Subject, subject)
	_, err = provider.Verifier(&oidc.Config{ClientID: "another"}).Verify(t.Context(), token)
	requireText(t, fmt.Sprint(err), "expected audience")
	_, err = provider.Verifier(&oidc.Config{
		ClientID: "cloud",
		Now:      func() time.Time { return time.Now().Add(16 * time.Minute) },
	}).Verify(t.Context(), token)
	requireText(t, fmt.Sprint(err), "token is expired")
}
